# @package _global_
# scale=laptop, with the paper's 10,000 prompts and the converged model for Figs 1, 4, 5 and Table 1.
defaults:
  - laptop

scale:
  # The authors' notebooks use 40 demonstrations, and their text says 100.
  main:
    model: pretrained
    points: 101
    authors_points: 41
    seeds: "0"
    huber: {_target_: icl_noise.predictors.Huber, ks: "${eval.ks}"}
  thresholds: {authors_points: 41}
  training: {model: small, points: 41}
  authors: {seeds: "0,1,2"}
  mixed_noise: {seeds: "0,1,2"}
eval:
  prompts: 10000
