title: Noisy fine-tuning. Figures 2 and 3 for the converged model
grid:
  - train.init_from=pretrained baseline=[ridge]
  - sigma_train=0,0.2,0.4,0.6,0.8,1 sigma_test=[0,0.2,0.4,0.6,0.8,1]
budget:
  smoke: train.points=21 train.steps=2
  laptop: train.points=41 train.steps=128 seed=0,1,2
  paper: train.steps=1024 seed=0,1,2,3,4
