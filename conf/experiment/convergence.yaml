# @package _global_
# A clean-trained model under noise, at steps along its training.
defaults:
  - override /curriculum: none
  - override /baseline: [least_squares, ridge]

study: convergence
task:
  dim: ${scale.linear.dim}
train:
  points: ${scale.linear.points}
  steps: ${scale.linear.steps}
eval:
  at_steps: ${scale.linear.at_steps}
sigma_test: [0, 0.5, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.linear.model}
      test_noise: gaussian,salt_pepper
      seed: ${scale.linear.seeds}
