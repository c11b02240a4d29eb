# shift, worst_case, convergence and attention share their models.
title: Worst case. Labels that are changed at random, or where they hurt most
grid:
  - test_noise=worst_case test_noise.count=2 test_noise.against=nobody,least_squares,another_seed,model
  - sigma_train=0,1 sigma_test=[0,1,3] curriculum=none baseline=[least_squares,ridge,huber]
budget:
  smoke: task.dim=2 train.points=7 train.steps=4
  laptop: model=deep task.dim=8 train.points=17 train.steps=2500 seed=0,1,2 eval.prompts=512
  paper: train.points=41 train.steps=50000 seed=0,1,2,3,4
figures:
  worst_case:
    x: sigma_test
    hue: sigma_train
    col: test_noise.against
    note: >-
      Here σ is the most that a label may move, and the worst case for nobody is a random one. Where
      models get different prompts, a baseline has the colour of those whose prompts it got.
  worst_case_table: {table: true, row: test_noise.against, hue: sigma_train, without: {sigma_test: 0}, baselines: [huber]}
