# shift, worst_case, convergence and attention share their models.
title: Attention. Corrupted labels against clean ones
grid:
  - test_noise=positional test_noise.where=random test_noise.count=2 test_noise.kind=plus_minus
  - sigma_train=0,1 sigma_test=6 curriculum=none baseline=[least_squares]
measurements: [attention]
budget:
  smoke: task.dim=2 train.points=7 train.steps=4
  laptop: model=deep task.dim=8 train.points=17 train.steps=2500 seed=0,1,2 eval.prompts=512
  paper: train.points=41 train.steps=50000 seed=0,1,2,3,4
figures:
  attention:
    measure: attention.ratio
    hue: sigma_train
    note: >-
      The last query's attention to a token with a corrupted label, over that to one with a clean
      label, both averaged over heads. Below 1, a layer looks away from corrupted labels.
