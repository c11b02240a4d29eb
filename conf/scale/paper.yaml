# @package _global_
# The paper's sizes and recipe: hours a model on a GPU.
defaults:
  - override /model: standard

auto:
  curriculum: fixed
  recipe: paper
scale:
  # What each experiment gets.
  main: {model: standard, dim: 20, points: 101, authors_points: 41, steps: 500000, seeds: "0,1,2,3,4"}
  training: {steps: "${scale.main.steps}", seeds: "0,1,2,3,4"}
  thresholds: {authors_points: null, seeds: "0,1,2,3,4"}
  sizes: {dim: 20, points: 101, steps: 500000, seeds: "0,1,2,3,4"}
  polynomials:
    {model: standard, wide_dim: 20, points: 101, steps: 500000, prompts: 10000, seeds: "0,1,2,3,4"}
  dimensions: {model: standard, points: 101, steps: 500000, seeds: "0,1,2,3,4"}
  noisy_dimensions: {seeds: "0,1,2,3,4"}
  studies:
    {model: standard, dim: 20, points: 101, steps: 500000, prompts: 10000, probe_prompts: 10000,
     seeds: "0,1,2,3,4"}
  linear:
    {model: standard, dim: 20, points: 41, steps: 50000, attacked_prompts: 10000, seeds: "0,1,2,3,4",
     at_steps: [500, 1000, 2000, 5000, 10000, 20000]}
  architectures: {model: standard, dim: 20, points: 41, steps: 50000, seeds: "0,1,2,3,4"}
  finetuning: {points: 101, steps: 1024, at_steps: [0, 4, 16, 64, 256], seeds: "0,1,2,3,4"}
  authors: {model: standard, steps: 5001, seeds: "0,1,2,3,4"}
  mixed_noise: {model: standard, steps: 50000, prompts: 100000, seeds: "0,1,2,3,4"}
  language_models:
    {models: "smollm2_135m,smollm2_360m,small", dim: 1, points: 101, steps: 5000, prompts: 2000,
     seeds: "0,1,2,3,4"}
  tasks:
    layers: 12
    width: 256
    seeds: "0,1,2,3,4"
    icl_noise:
      data:
        Sparse: {dim: 20, points: 41, steps: 100000, heads: 8, expansion: 4}
        Relu: &long {dim: 20, points: 101, steps: 100000, heads: 8, expansion: 4}
        Tree: *long
        Classification: *long
train:
  steps: 500000
  points: 101
eval:
  prompts: 10000
