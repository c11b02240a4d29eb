title: Noisy fine-tuning. Figures 2 and 3 for the converged model
grid:
  - train.init_from=pretrained baseline=[ridge]
  - sigma_train=0,0.2,0.4,0.6,0.8,1 sigma_test=[0,0.2,0.4,0.6,0.8,1]
budget:
  smoke: train.points=21 train.steps=2
  laptop: train.points=41 train.steps=128 seed=0,1,2
  paper: train.steps=1024 seed=0,1,2,3,4
figures:
  fig3_finetuned: {hue: sigma_train, col: sigma_test, share_y: panel, note: All models share one parent.}
  fig3_finetuned_table:
    table: true
    hue: sigma_train
    col: [sigma_test, k]
    k: [d, last]
    where: {sigma_test: [0, 1]}
    note: All models share one parent.
  fig3_finetuned_loss: {measure: training_loss, hue: sigma_train}
