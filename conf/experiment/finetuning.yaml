# At a constant rate, the weights at step n are those of a run of n steps.
title: Fine-tuning. How many noisy steps make the converged model robust
grid:
  - train.init_from=pretrained sigma_train=0,1 sigma_test=[0,1] baseline=[ridge]
  - recipe.warmup=0 recipe.decay=0 recipe.lr=0.0003 recipe.muon.lr=0.0006
budget:
  smoke: train.points=21 train.steps=2 eval.at_steps=[0]
  laptop: train.points=41 train.steps=128 seed=0,1,2 eval.at_steps=[0,2,4,8,16,32,64]
  paper: train.steps=1024 seed=0,1,2,3,4 eval.at_steps=[0,4,16,64,256]
figures:
  finetuning:
    x: step
    hue: sigma_train
    col: sigma_test
    row: k
    k: [d, last]
    baselines: [floor]
    share_y: panel
    note: All models share one parent.
  finetuning_table: {table: true, row: step, hue: sigma_train, col: [sigma_test, k], k: [d, last], baselines: []}
