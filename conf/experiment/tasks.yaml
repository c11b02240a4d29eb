# @package _global_
# Clean and noisy training on four further tasks, each against its own baselines.
defaults:
  - override /curriculum: none

study: tasks
scale:
  # A task's budget and its sigma stand under its _target_.
  own: ${scale.tasks.${task._target_}}
  sigma:
    icl_noise:
      data: {Sparse: 0.5, Relu: 1, Tree: 0.5, Classification: 0.2}
    clean: 0
    noisy: ${scale.sigma.${task._target_}}
  trained: clean
model:
  layers: ${scale.tasks.layers}
  width: ${scale.tasks.width}
  heads: ${scale.own.heads}
  expansion: ${scale.own.expansion}
task:
  dim: ${scale.own.dim}
recipe:
  read_out: ${oc.select:scale.own.read_out,label}
  batch_size: ${oc.select:scale.own.batch,64}
  muon:
    mlp_ratio: ${oc.select:scale.own.mlp_ratio,0.35}
train:
  points: ${scale.own.points}
  steps: ${scale.own.steps}
baseline:
  posterior_mean:
    _target_: icl_noise.predictors.PosteriorMean
    sweeps: 60
    ks: ${eval.ks}
sigma_train: ${scale.sigma.${scale.trained}}
sigma_test: [0, "${scale.sigma.noisy}"]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: sparse,relu,tree,classification
      scale.trained: clean,noisy
      seed: ${scale.tasks.seeds}
