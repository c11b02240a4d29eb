# Least squares needs much of the prompt for these.
title: Figure 6b. Polynomials of several inputs
grid:
  - task=polynomial task.degree=2,3,4,5 sigma_train=0.1,0.2,0.5 sigma_test=[0,0.1,0.2,0.5]
  - task.dim=2
budget:
  smoke: train.points=11 train.steps=4
  laptop: model=tiny train.points=41 train.steps=1000 eval.prompts=5120
  overnight:
    - model=compact train.points=16 train.steps=1500
    - recipe.target=given_seen recipe.read_out=weights recipe.stretch=1.5
  paper: seed=0,1,2,3,4 task.dim=20
figures:
  fig6_wide_by_degree:
    hue: sigma_train
    col: sigma_test
    row: task.degree
    baselines: [least_squares, knn]
    share_y: row
  fig6_wide:  # as the paper lays it out
    hue: task.degree
    col: sigma_test
    row: sigma_train
    baselines: [least_squares, knn]
    note: >-
      The paper has 100 demonstrations, and gives no d.
      Scaling by E[f(x)^2] makes a high degree look easy, so compare within a degree.
