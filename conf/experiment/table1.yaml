title: Table 1. The largest sigma that meets each criterion
grid:
  - conventions=ours,authors sigma_test=0
  - test_noise=gaussian,uniform,exponential,poisson,multiplicative,salt_pepper
  - conventions=ours: threshold.criteria=[satisfactory,beats_baselines,comparable]
  - conventions=authors: threshold.criteria=[raw]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=2000
  overnight:
    - model=pretrained
    - conventions=authors: eval.points=41
  paper: seed=0,1,2,3,4
