# shift, worst_case, convergence and attention share their models.
title: Shift. Tests that differ from training, with and without noise
grid:
  - test_task=same,scaled test_inputs=standard,scaled,skewed,subspace,orthants
  - sigma_train=0,1 sigma_test=[0,1] curriculum=none baseline=[least_squares,ridge_cv,posterior_mean]
budget:
  smoke: task.dim=2 train.points=7 train.steps=4
  laptop: model=deep task.dim=8 train.points=17 train.steps=2500 seed=0,1,2
  paper: train.points=41 train.steps=50000 seed=0,1,2,3,4
figures:
  shift:
    x: test_inputs
    hue: sigma_train
    col: sigma_test
    row: [test_task, test_task_options]
    share_y: col
    note: &unit Errors are divided by E[f(x)^2] under each shift, and noise is in the label's units.
  shift_table:
    table: true
    row: [test_task, test_inputs]
    hue: sigma_train
    against: {sigma_train: 0}
    note: *unit
