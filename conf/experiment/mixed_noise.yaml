# @package _global_
# The benchmark of Vladymyrov et al. (arXiv 2402.14180): each prompt's sigma is uniform up to a maximum.
defaults:
  - override /noise: random_sigma
  - override /recipe: overnight
  - override /curriculum: none
  - override /baseline: [adaptive_ridge, posterior_mean]

study: mixed_noise
scale:
  budget: mixed_noise
task:
  dim: 10
train:
  points: 21
  steps: ${scale.mixed_noise.steps}
eval:
  prompts: ${scale.mixed_noise.prompts}
  ks: [20]
sigma_test: ${sigma_train}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.mixed_noise.model}
      seed: ${scale.mixed_noise.seeds}
      sigma_train: 1,3,5,7
