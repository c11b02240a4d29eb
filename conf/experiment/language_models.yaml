# @package _global_
# Language models under label noise and flips, beside a clean-trained network and the floor.
defaults:
  - override /curriculum: none
  - override /baseline: [posterior_mean, zero]

study: language_models
task:
  dim: ${scale.language_models.dim}
train:
  points: ${scale.language_models.points}
  steps: ${scale.language_models.steps}
eval:
  prompts: ${scale.language_models.prompts}
  ks: all
scale:
  sigmas:  # by the task's _target_
    icl_noise:
      data: {Linear: [0, 0.6], Classification: [0, 0.25]}
sigma_test: ${scale.sigmas.${task._target_}}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.language_models.models}
      task: linear,classification
      seed: ${scale.language_models.seeds}
