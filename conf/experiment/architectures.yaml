# architectures and position share their models, which all have packed tokens.
title: Architectures. Clean-trained networks under noise
grid:
  - test_noise=gaussian,uniform,exponential,poisson,multiplicative,salt_pepper sigma_test=[0,0.25,0.5,1]
  - architecture=gpt2,llama,looped,linear_attention,mamba,lstm recipe.read_in=packed
  - curriculum=none baseline=[least_squares,ridge,posterior_mean]
budget:
  smoke: task.dim=2 train.points=7 train.steps=4
  laptop: model=tiny task.dim=5 train.points=16 train.steps=1500 seed=0,1,2
  paper: train.points=41 train.steps=50000 seed=0,1,2,3,4
figures:
  architectures:
    x: sigma_test
    hue: architecture
    col: test_noise
    baselines: [least_squares, ridge]
    share_y: panel
  architectures_table:
    table: true
    hue: architecture
    col: [test_noise, sigma_test]
    where: {test_noise: [gaussian, salt_pepper], sigma_test: [0, 1]}
    baselines: [ridge]
