# sigma_test=0 shows whether the model is strong enough to judge.
title: Figure 4. The model against the baselines
grid:
  - test_noise=gaussian,uniform,exponential,poisson,multiplicative,salt_pepper
  - sigma_test=[0,0.2,0.5,1]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=2000 seed=0,1,2
  overnight: model=pretrained
  paper: seed=0,1,2,3,4
figures:
  fig4:
    col: sigma_test
    row: test_noise
    without: {sigma_test: 0}
    share_y: row
    note: The paper has Garg et al.'s model at d = 20, with 100 demonstrations and 5 repetitions.
