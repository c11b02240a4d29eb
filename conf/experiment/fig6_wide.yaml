# @package _global_
# Polynomials of several inputs, for which least squares needs much of the prompt.
defaults:
  - override /task: polynomial

scale:
  budget: polynomials
task:
  dim: ${oc.select:scale.polynomials.wide_dim,2}
train:
  points: ${oc.select:scale.polynomials.wide_points,${scale.polynomials.points}}
  steps: ${scale.polynomials.steps}
eval:
  prompts: ${scale.polynomials.prompts}
sigma_test: [0, 0.1, 0.2, 0.5]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.polynomials.model}
      seed: ${scale.polynomials.seeds}
      task.degree: 2,3,4,5
      sigma_train: 0.1,0.2,0.5
