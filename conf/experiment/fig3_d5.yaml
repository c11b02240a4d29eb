# The authors' configs for noisy training have these inputs and points, and 5,001 steps.
title: Figure 3b. Model size and noisy training at d = 5, from scratch
grid:
  - model=standard,small,tiny sigma_train=0,0.4,1 sigma_test=[0,0.4,1]
  - task.dim=5 train.points=11
budget:
  smoke: train.steps=2
  laptop:
    - train.steps=200 seed=0,1,2
    - recipe.init_std=0.05 recipe.muon.iterations=3 recipe.target=given_seen
  overnight:  # shares its small and standard models with size_and_length
    - train.steps=1000 seed=0,1,2 sigma_train=0,1 sigma_test=[0,1] eval.prompts=2560
    - recipe.init_std=0.05 recipe.muon.iterations=3 recipe.target=given_seen train.precision=bfloat16
  paper: train.steps=5001 seed=0,1,2,3,4
figures:
  fig3_d5: {hue: sigma_train, col: sigma_test, row: model, baselines: [floor]}
  fig3_d5_by_size:
    x: model
    hue: sigma_train
    col: sigma_test
    row: k
    k: [d, last]
    where: {sigma_test: [0, 1]}
    baselines: [floor]
    share_y: panel
    y_scale: linear
    note: Left is the cost of noisy training, and right its gain.
  fig3_d5_gain:
    x: model
    hue: sigma_train
    col: sigma_test
    row: k
    k: [d, last]
    against: {sigma_train: 0}
    share_y: panel
    note: Below 1 noisy training gains, and above 1 it costs.
