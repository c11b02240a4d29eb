# @package _global_
# The ridge penalty that is closest to each model, as the test noise grows.
defaults:
  - override /test_noise: gaussian
  - override /baseline: [ridge, ridge_cv, posterior_mean]

study: shrinkage
scale:
  budget: studies
task:
  dim: ${scale.studies.dim}
train:
  points: ${scale.studies.points}
  steps: ${scale.studies.steps}
eval:
  prompts: ${scale.studies.probe_prompts}
sigma_test: [0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.studies.model}
      noise: gaussian,mixture
      sigma_train: 0,0.5,1
      seed: ${scale.studies.seeds}  # last, so that jobs side by side use different models
