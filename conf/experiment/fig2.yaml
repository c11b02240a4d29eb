# @package _global_
# Training loss under Gaussian noise.
scale:
  budget: sizes
task:
  dim: ${scale.main.dim}
train:
  points: ${oc.select:scale.training.points,${scale.main.points}}
  steps: ${scale.training.steps}
sigma_test: [0, "${sigma_train}"]  # ridge at the second gives the loss's floor
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${oc.select:scale.training.model,${scale.main.model}}
      seed: ${scale.training.seeds}
      sigma_train: 0,0.2,0.4,0.6,0.8,1
