# The recipe of the shipped model's first training, on other seeds, and with noise from the start.
# The bounds, fixed beforehand, are those of the paper's two findings: under sigma 1 a model is
# robust at an error of at most 0.5, and noisy training helps if it removes a tenth of the error.
# Fine-tuning matches noisy training from scratch if their errors are within a factor of 1.1.
title: Converged models. Clean and noisy training from scratch
grid:
  - model=deep sigma_train=0,1 sigma_test=[0,0.5,1] baseline=[least_squares,ridge]
budget:
  smoke: task.dim=2 train.points=5 train.steps=2
  laptop: model.layers=8 train.steps=2000
  overnight:
    - model.layers=16 train.steps=7000 curriculum.share=0.04 seed=1,2 eval.prompts=2560
    - recipe.lr=0.004 recipe.muon.lr=0.02 recipe.position_std=0.15 train.precision=bfloat16
figures:
  converged: {hue: sigma_train, col: sigma_test, baselines: [floor], share_y: panel}
  converged_table: {table: true, hue: sigma_train, col: [sigma_test, k], k: [d, last]}
