title: Figure 1. A clean-trained model under six noises
grid:
  - test_noise=gaussian,uniform,exponential,poisson,multiplicative,salt_pepper
  - sigma_test=[0,0.2,0.4,0.6,0.8,1]
budget:
  smoke: task.dim=8 train.points=17
  laptop: model=small train.points=41 train.steps=2000 seed=0,1,2
  overnight: model=pretrained
  paper: seed=0,1,2,3,4
figures:
  fig1:
    hue: sigma_test
    col: test_noise
    baselines: [floor]
    note: The paper has Garg et al.'s model at d = 20, with 100 demonstrations and 5 repetitions.
