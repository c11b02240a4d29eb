# @package _global_
# How each model's prediction moves as one label is pushed away.
defaults:
  - override /test_noise: gaussian
  - override /baseline: [least_squares, huber, posterior_mean]

study: influence
scale:
  budget: studies
task:
  dim: ${scale.studies.dim}
train:
  points: ${scale.studies.points}
  steps: ${scale.studies.steps}
eval:
  prompts: ${scale.studies.probe_prompts}
sigma_train: 1
sigma_test: 1
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.studies.model}
      noise: none,gaussian,student_t,cauchy,mixture
      seed: ${scale.studies.seeds}  # last, so that jobs side by side use different models
