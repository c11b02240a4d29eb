# @package _global_
# Seconds, for tests. Its models learn next to nothing.
defaults:
  - override /model: tiny

scale:
  interval: 1  # so that curriculum=fixed completes too
  # What each experiment gets.
  main: {model: tiny, dim: 8, points: 17, steps: 20, seeds: "0"}
  training: {steps: "${scale.main.steps}", seeds: "0"}
  thresholds: {seeds: "0"}
  sizes: {dim: 2, points: 5, steps: 2, seeds: "0"}
  polynomials: {model: tiny, points: 11, steps: 4, prompts: 64, seeds: "0"}
  dimensions: {model: tiny, points: 21, steps: 6, seeds: "0"}
  noisy_dimensions: {seeds: "0"}
  studies: {model: tiny, dim: 2, points: 9, steps: 4, prompts: 64, probe_prompts: 64, seeds: "0"}
  linear: {model: tiny, dim: 2, points: 7, steps: 4, attacked_prompts: 64, seeds: "0", at_steps: [2]}
  architectures: {model: tiny, dim: 2, points: 7, steps: 4, seeds: "0"}
  finetuning: {points: 21, steps: 2, at_steps: [0], seeds: "0"}
  authors: {model: tiny, steps: 4, seeds: "0"}
  mixed_noise: {model: tiny, steps: 4, prompts: 64, seeds: "0"}
  language_models: {models: "smollm2_135m,tiny", dim: 1, points: 5, steps: 4, prompts: 4, seeds: "0"}
  tasks:
    layers: 1
    width: 16
    seeds: "0"
    icl_noise:
      data:
        Sparse: &each {dim: 4, points: 5, steps: 4, heads: 2, expansion: 1}
        Relu: *each
        Tree: *each
        Classification: *each
train:
  steps: 20
eval:
  prompts: 64
