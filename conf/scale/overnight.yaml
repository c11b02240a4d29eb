# @package _global_
# scale=laptop with stronger models, and the paper's numbers of prompts.
defaults:
  - laptop

auto:
  recipe: overnight
scale:
  # An experiment names its entry below as scale.budget.
  chosen: ${oc.select:scale.${oc.select:scale.budget,main}}
  # The authors' notebooks use 40 demonstrations, and their text says 100.
  main:
    model: pretrained
    points: 101
    authors_points: 41
    seeds: "0"
    huber: {_target_: icl_noise.predictors.Huber, ks: "${eval.ks}"}
  thresholds: {authors_points: 41}
  # Fig 2 shows the training of Fig 3's standard models.
  training: {model: standard, points: "${scale.sizes.points}", steps: "${scale.sizes.steps}"}
  sizes: {dim: 20, points: 41, steps: 600, prompts: 1280, precision: bfloat16, target: given_seen}
  polynomials:
    {model: compact, points: 21, wide_points: 16, steps: 1500, prompts: 10000, target: given_seen,
     read_out: weights, stretch: 1.5}
  dimensions: {model: deep, steps: 4000, target: given_seen, focus: 0.03}
  studies:
    {model: compact, steps: 6000, seeds: "0", target: given_seen, read_out: weights, focus: 0.05}
  authors: {seeds: "0,1,2"}
  mixed_noise: {model: compact, steps: 5000, target: given_seen, read_out: weights, focus: 0.05}
train:
  precision: ${oc.select:scale.chosen.precision,float32}
eval:
  prompts: ${oc.select:scale.chosen.prompts,10000}
