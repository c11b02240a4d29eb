# @package _global_
# The attention that two corrupted labels get, against the clean ones.
defaults:
  - override /curriculum: none
  - override /test_noise: positional
  - override /baseline: [least_squares]

study: attention
task:
  dim: ${scale.linear.dim}
train:
  points: ${scale.linear.points}
  steps: ${scale.linear.steps}
eval:
  prompts: ${scale.linear.attacked_prompts}
test_noise:
  where: random
  count: 2
  kind: plus_minus
sigma_test: 6
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.linear.model}
      sigma_train: 0,1
      seed: ${scale.linear.seeds}
