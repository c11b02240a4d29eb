# shift, worst_case, convergence and attention share their models.
title: Convergence. Robustness as clean training goes on
grid:
  - test_noise=gaussian,salt_pepper sigma_test=[0,0.5,1]
  - curriculum=none baseline=[least_squares,ridge]
budget:
  smoke: task.dim=2 train.points=7 train.steps=4 eval.at_steps=[2]
  laptop:
    - model=deep task.dim=8 train.points=17 train.steps=2500 seed=0,1,2
    - eval.at_steps=[50,100,200,400,800,1200,1600,2000]
  paper:
    - train.points=41 train.steps=50000 seed=0,1,2,3,4
    - eval.at_steps=[500,1000,2000,5000,10000,20000]
figures:
  convergence:
    x: step
    hue: sigma_test
    col: test_noise
    row: k
    k: [d, last]
    baselines: []
    share_y: row
  convergence_table:
    table: true
    row: step
    col: [test_noise, sigma_test, k]
    k: [d, last]
    where: {sigma_test: [0, 1]}
    baselines: []
