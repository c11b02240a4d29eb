# @package _global_
# Figs 2 and 3 for the shipped converged model, trained on at each sigma_train.
defaults:
  - override /baseline: [ridge]

study: fig3_finetuned
train:
  init_from: pretrained
  points: ${scale.finetuning.points}
  steps: ${scale.finetuning.steps}
sigma_test: [0, 0.2, 0.4, 0.6, 0.8, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: ${scale.finetuning.seeds}
      sigma_train: 0,0.2,0.4,0.6,0.8,1
