title: Figure 3. Model size and noisy training
grid: model=standard,small,tiny sigma_train=0,0.2,0.4,0.6,0.8,1 sigma_test=[0,0.2,0.4,0.6,0.8,1]
budget:
  smoke: task.dim=2 train.points=5 train.steps=2
  laptop: task.dim=5 train.points=11 train.steps=450
  overnight:
    - train.points=41 eval.prompts=640
    - curriculum.share=0.3 recipe.init_std=0.05 recipe.target=given_seen
    # These two sizes each have one clean trunk, from which every sigma_train branches.
    - model=standard,small: train.steps=1000 train.clean_steps=944
    - model=tiny: train.steps=10000 sigma_train=0,1 seed=0,1 train.precision=bfloat16
  paper: seed=0,1,2,3,4
figures:
  fig3:
    hue: sigma_train
    col: sigma_test
    row: model
    baselines: [floor]
    note: The paper has d = 20 and 100 demonstrations, and trains with Garg et al.'s recipe.
  fig3_by_size:
    x: model
    hue: sigma_train
    col: sigma_test
    row: k
    k: [d, last]
    where: {sigma_train: [0, 0.4, 1], sigma_test: [0, 1]}
    baselines: [floor]
    share_y: panel
    y_scale: linear
    note: Left is the cost of noisy training, and right its gain.
  fig3_gain:
    x: model
    hue: sigma_train
    col: sigma_test
    row: k
    k: [d, last]
    where: {sigma_test: [0, 0.6, 1]}
    against: {sigma_train: 0}
    share_y: panel
    note: Below 1 noisy training gains, and above 1 it costs.
