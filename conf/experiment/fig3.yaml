# @package _global_
# Model size by training noise by test noise.
scale:
  budget: sizes
task:
  dim: ${scale.sizes.dim}
train:
  points: ${scale.sizes.points}
  steps: ${scale.sizes.steps}
sigma_test: [0, 0.2, 0.4, 0.6, 0.8, 1]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: ${scale.sizes.seeds}
      model: standard,small,tiny
      sigma_train: 0,0.2,0.4,0.6,0.8,1
