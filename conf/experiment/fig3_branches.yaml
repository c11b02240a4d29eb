# A check on fig3 at scale=overnight, whose tiny models are among these.
title: Figure 3c. Branches of a clean trunk against noisy training from scratch
grid: model=tiny sigma_train=0.4,1 sigma_test=[0,0.4,1] baseline=[ridge]
budget:
  smoke: task.dim=2 train.points=5 train.steps=4 train.clean_steps=0,2
  laptop:
    - train.points=41 train.steps=1000 train.clean_steps=0,944 eval.prompts=640
    - curriculum.share=0.3 recipe.init_std=0.05 recipe.target=given_seen
  paper: train.clean_steps=0,472000
figures:
  fig3_branches:
    hue: train.clean_steps
    col: sigma_test
    row: sigma_train
    baselines: [floor]
  fig3_branches_table:
    table: true
    hue: sigma_train
    col: [sigma_test, k]
    k: [d, last]
    against: {train.clean_steps: 0}
