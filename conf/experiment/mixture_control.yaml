# @package _global_
# The mixture varies kind and sigma from prompt to prompt. Here each is varied alone, and neither.
defaults:
  - override /noise: mixture
  - override /test_noise: gaussian
  - override /baseline: [ridge]

study: mixture_control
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
sigma_test: [0.25, 1, 3]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.studies.model}
      test_noise: gaussian,uniform,exponential,laplace,student_t,cauchy
      noise.kinds: "[gaussian],[gaussian,uniform,exponential,laplace,student_t,cauchy]"
      noise.spread: 0,1
      seed: ${scale.studies.seeds}  # last, so that jobs side by side use different models
