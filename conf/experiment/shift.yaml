# @package _global_
# Scaled weights and other inputs at test time, with and without noise.
defaults:
  - override /curriculum: none
  - override /baseline: [least_squares, ridge_cv, posterior_mean]

study: shift
task:
  dim: ${scale.linear.dim}
train:
  points: ${scale.linear.points}
  steps: ${scale.linear.steps}
sigma_test: [0, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.linear.model}
      test_task: same,scaled
      test_inputs: standard,scaled,skewed,subspace,orthants
      sigma_train: 0,1
      seed: ${scale.linear.seeds}
