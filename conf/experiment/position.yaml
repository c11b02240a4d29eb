# @package _global_
# One bad label, at each distance from the query. The models are those of experiment=architectures.
defaults:
  - override /curriculum: none
  - override /test_noise: plus_minus
  - override /baseline: [least_squares]

study: position
recipe:
  read_in: packed  # the same tokens for every architecture
task:
  dim: ${scale.architectures.dim}
train:
  points: ${scale.architectures.points}
  steps: ${scale.architectures.steps}
sigma_test: 3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.architectures.model}
      architecture: gpt2,linear_attention,mamba,lstm
      seed: ${scale.architectures.seeds}
