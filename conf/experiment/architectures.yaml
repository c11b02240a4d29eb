# @package _global_
# Each architecture, trained clean, under the paper's six noises.
defaults:
  - override /curriculum: none
  - override /baseline: [least_squares, ridge, posterior_mean]

study: architectures
recipe:
  read_in: packed  # the same tokens for every architecture
task:
  dim: ${scale.architectures.dim}
train:
  points: ${scale.architectures.points}
  steps: ${scale.architectures.steps}
sigma_test: [0, 0.25, 0.5, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.architectures.model}
      test_noise: gaussian,uniform,exponential,poisson,multiplicative,salt_pepper
      architecture: gpt2,llama,looped,linear_attention,mamba,lstm
      seed: ${scale.architectures.seeds}
