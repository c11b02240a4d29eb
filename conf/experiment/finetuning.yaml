# @package _global_
# The shipped model, trained on at a constant rate: its weights at step n are those of an n-step run.
defaults:
  - override /baseline: [ridge]

study: finetuning
recipe:
  warmup: 0.0
  decay: 0.0
  lr: 0.0003
  muon:
    lr: 0.0006
train:
  init_from: pretrained
  points: ${scale.finetuning.points}
  steps: ${scale.finetuning.steps}
eval:
  at_steps: ${scale.finetuning.at_steps}
sigma_test: [0, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sigma_train: 0,1
      seed: ${scale.finetuning.seeds}
