# transfer, shrinkage, influence and mixture_control share their models.
title: Shrinkage. The ridge penalty that is closest to each model
grid:
  - noise=gaussian,mixture sigma_train=0,0.5,1 baseline=[ridge,ridge_cv,posterior_mean]
  - test_noise=gaussian sigma_test=[0,0.25,0.5,0.75,1,1.5,2,3]
measurements: [shrinkage]
budget:
  smoke: task.dim=2 train.points=9 train.steps=4
  laptop: model=tiny task.dim=3 train.points=21 train.steps=3000 eval.prompts=5120 seed=0,1,2
  overnight:
    - model=compact task.dim=3 train.points=21 train.steps=6000 eval.prompts=5120
    - recipe.target=given_seen recipe.read_out=weights recipe.focus=0.05
  paper: seed=0,1,2,3,4
figures:
  shrinkage:
    measure: shrinkage.penalty
    x: sigma_test
    hue: [noise, sigma_train]
    col: k
    baselines: [ridge, ridge_cv]
    y_scale: log
    y_range: [0.01, 30]
    note: Ridge is told σ, and its penalty of σ² is the best.
  shrinkage_distance:
    measure: shrinkage.distance
    x: sigma_test
    hue: [noise, sigma_train]
    col: k
    baselines: [ridge_cv]
    y_scale: log
    y_range: [0.0001, 10]
    note: Far from every ridge, a model's penalty says little.
