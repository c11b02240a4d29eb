# @package _global_
# Training noise by test noise. The test noises are those with a floor, and make up the mixture.
defaults:
  - override /eval: robust

study: transfer
scale:
  budget: studies
task:
  dim: ${scale.studies.dim}
train:
  points: ${scale.studies.points}
  steps: ${scale.studies.steps}
eval:
  prompts: ${scale.studies.prompts}
sigma_train: 1
sigma_test: 1
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.studies.model}
      test_noise: gaussian,uniform,exponential,laplace,student_t,cauchy
      noise: none,gaussian,uniform,exponential,laplace,student_t,cauchy,mixture
      seed: ${scale.studies.seeds}  # last, so that jobs side by side use different models
