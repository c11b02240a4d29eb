# @package _global_
# Input dimension, with clean training.
scale:
  budget: dimensions
train:
  points: ${scale.dimensions.points}
  steps: ${scale.dimensions.steps}
sigma_test: [0, 0.2, 0.4, 0.6, 0.8, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.dimensions.model}
      seed: ${scale.dimensions.seeds}
      task.dim: 3,5,10
