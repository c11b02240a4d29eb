# @package _global_
# The noise that the clean-trained model tolerates.
task:
  dim: ${scale.main.dim}
train:
  points: ${scale.main.points}
  steps: ${scale.main.steps}
eval:
  points: ${oc.select:conventions.points,null}
sigma_test: 0
threshold:
  criteria: ${conventions.criteria}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.main.model}
      conventions: ours,authors
      test_noise: gaussian,uniform,exponential,poisson,multiplicative,salt_pepper
      seed: ${scale.thresholds.seeds}  # last, so that jobs side by side use different models
