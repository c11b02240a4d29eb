# icl_noise/paper/size.py draws the figure, and has the tests and their bounds.
title: Size or training. Which decides robustness?
grid:
  - model=tiny,small,standard sigma_train=0,1 sigma_test=[0,1]
  - task.dim=5 train.points=11 baseline=[ridge]
  - recipe.init_std=0.05 recipe.muon.iterations=3 recipe.target=given_seen
budget:
  smoke: train.steps=2,4
  laptop:
    - model=tiny: train.steps=200,600,2000
    - model=small,standard: train.steps=50,100,200
    - seed=0,1,2
  overnight:
    - model=tiny: train.steps=200,600,2000,20000
    - model=small: train.steps=50,100,200,400,1000,3000
    - model=standard: train.steps=50,100,200,1000
    - seed=0,1,2 eval.prompts=2560 train.precision=bfloat16
figures:
  size_and_length_table:
    table: true
    row: [model, train.steps]
    hue: sigma_train
    col: [sigma_test, k]
    k: [d, last]
    baselines: []
