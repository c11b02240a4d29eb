# @package _global_
# Seconds, for tests. Its models learn next to nothing.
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
train:
  steps: 20
eval:
  prompts: 64
