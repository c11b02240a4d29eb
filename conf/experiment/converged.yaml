# The default model, trained for as many steps as the shipped one. converged_finetuned follows it.
# The bounds, fixed beforehand, are those of the paper's two findings: under sigma 1 a model is
# robust at an error of at most 0.5, and noisy training helps if it removes a tenth of the error.
# Fine-tuning matches noisy training from scratch if their errors are within a factor of 1.1.
title: Converged models. Clean and noisy training from scratch
grid:
  - model=deeper sigma_train=0,1 sigma_test=[0,1] baseline=[ridge]
budget:
  smoke: task.dim=2 train.points=5 train.steps=8
  laptop:
    - train.steps=7000 eval.prompts=2560
    - sigma_train=0: seed=1,2
    - sigma_train=1: seed=1
figures:
  converged_table: {table: true, row: seed, hue: sigma_train, col: [sigma_test, k], k: [d, last]}
