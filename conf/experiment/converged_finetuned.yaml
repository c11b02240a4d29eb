# Run experiment=converged first: two of the parents are its clean-trained models.
title: Converged models. Noisy fine-tuning of three parents
grid:
  - sigma_train=0,1 sigma_test=[0,1] baseline=[ridge] seed=1
budget:
  smoke: train.init_from=pretrained train.points=21 train.steps=2
  laptop:
    - train.init_from=ca1843232759,0e0fc9b6e8c1,pretrained
    - train.points=41 train.steps=128 eval.prompts=2560
figures:
  converged_finetuned_table:
    table: true
    row: train.init_from
    hue: sigma_train
    col: [sigma_test, k]
    k: [d, last]
