# A count is of a whole batch, and the noisy label is scored. The authors' notebooks have 41 points.
title: Figure 5b. Outliers, as the authors' code places and scores them
grid:
  - test_noise=batch_outliers test_noise.count=1,2,4,8,16 sigma_test=[0,0.1,1,10,100]
  - conventions=authors baseline=[least_squares,ridge,knn,averaging,zero,huber]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=2000 seed=0,1,2
  overnight: model=pretrained eval.points=41
  paper: seed=0,1,2,3,4 eval.points=41
figures:
  fig5_authors:
    col: sigma_test
    row: test_noise.count
    without: {sigma_test: 0}
    share_y: col
    note: Here σ is the size of an outlier, and their number is that in 64 prompts.
