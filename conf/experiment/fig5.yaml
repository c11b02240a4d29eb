# sigma_test=0 shows whether the model is strong enough to judge.
title: Figure 5. Outliers
grid: test_noise=outliers test_noise.count=1,2,4,8,16 sigma_test=[0,0.1,1,10,100]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=2000 seed=0,1,2
  overnight: model=pretrained baseline=[auto,huber]
  paper: seed=0,1,2,3,4
figures:
  fig5:
    col: sigma_test
    row: test_noise.count
    without: {sigma_test: 0}
    share_y: col
    note: Here σ is the size of an outlier, and the other labels have no noise.
