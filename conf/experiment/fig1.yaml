# @package _global_
# The clean-trained model under six noises.
task:
  dim: ${scale.main.dim}
train:
  points: ${scale.main.points}
  steps: ${scale.main.steps}
sigma_test: [0, 0.2, 0.4, 0.6, 0.8, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.main.model}
      test_noise: gaussian,uniform,exponential,poisson,multiplicative,salt_pepper
      seed: ${scale.main.seeds}  # last, so that jobs side by side use different models
