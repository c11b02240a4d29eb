# @package _global_
# Two labels move by sigma_test: at random, or so as to hurt some predictor most.
defaults:
  - override /curriculum: none
  - override /test_noise: worst_case
  - override /baseline: [least_squares, ridge, huber]

study: worst_case
task:
  dim: ${scale.linear.dim}
train:
  points: ${scale.linear.points}
  steps: ${scale.linear.steps}
eval:
  prompts: ${scale.linear.attacked_prompts}
test_noise:
  count: 2
sigma_test: [0, 1, 3]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.linear.model}
      test_noise.against: nobody,least_squares,another_seed,model
      sigma_train: 0,1
      seed: ${scale.linear.seeds}
