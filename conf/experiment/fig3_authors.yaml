# @package _global_
# Figs 2 and 3 in the setting of the authors' configs for noisy training.
defaults:
  - override /recipe: paper
  - override /curriculum: none
  - override /conventions: authors
  - override /baseline: [ridge]

study: fig3_authors
task:
  dim: 5
train:
  points: 11
  steps: ${scale.authors.steps}
sigma_test: [0, 0.2, 0.4, 0.6, 0.8, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.authors.model}
      seed: ${scale.authors.seeds}
      sigma_train: 0,0.2,0.4,0.6,0.8,1
