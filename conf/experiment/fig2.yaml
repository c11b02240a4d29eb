# Ridge at sigma_train gives the floor of the loss.
title: Figure 2. Training loss under Gaussian noise
grid: sigma_train=0,0.2,0.4,0.6,0.8,1 sigma_test=[0,${sigma_train}]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=900
  overnight:
    - model=standard
    - train.points=41 train.steps=600 train.precision=bfloat16 recipe.target=given_seen eval.prompts=1280
  paper: seed=0,1,2,3,4
figures:
  fig2: {measure: training_loss, hue: sigma_train}
