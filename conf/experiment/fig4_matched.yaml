# At d = 20 multiplicative noise of sigma s has the variance of Gaussian noise of sigma s * sqrt(20).
title: Figure 4b. Multiplicative and Gaussian noise of equal variance
grid:
  - model=pretrained test_noise=multiplicative,gaussian eval.points=41 baseline=[least_squares,zero]
  - test_noise=multiplicative: sigma_test=[0.2,0.5,1]
  - test_noise=gaussian: sigma_test=[0.894,2.236,4.472]
budget:
  smoke: eval.prompts=8
  laptop: eval.prompts=1280
figures:
  fig4_matched:
    col: [test_noise, sigma_test]
    note: The two noises in a column have the same variance.
