# Ridge at sigma_train gives the floor of the loss.
title: Figure 2. Training loss under Gaussian noise
grid: sigma_train=0,0.2,0.4,0.6,0.8,1 sigma_test=[0,${sigma_train}]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=900
  overnight:  # the authors' own configs, but for the model, which is standard there
    - model=small task.dim=5 train.points=11 train.steps=5001 recipe=paper curriculum=none
    - train.precision=bfloat16 eval.prompts=1280 baseline=[ridge]
  paper: seed=0,1,2,3,4
figures:
  fig2: {measure: training_loss, hue: sigma_train}
