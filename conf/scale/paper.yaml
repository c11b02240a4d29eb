# @package _global_
# The paper's sizes and recipe: hours a model on a GPU.
defaults:
  - override /model: standard
  - override /curriculum: fixed
  - override /recipe: paper

scale:
  # What each experiment gets.
  main: {model: standard, dim: 20, points: 101, steps: 500000, seeds: "0,1,2,3,4"}
  training: {steps: "${scale.main.steps}", seeds: "0,1,2,3,4"}
  thresholds: {seeds: "0,1,2,3,4"}
  sizes: {dim: 20, points: 101, steps: 500000, seeds: "0,1,2,3,4"}
  polynomials: {model: standard, points: 101, steps: 500000, prompts: 10000, seeds: "0,1,2,3,4"}
  dimensions: {model: standard, points: 101, steps: 500000, seeds: "0,1,2,3,4"}
  noisy_dimensions: {seeds: "0,1,2,3,4"}
  studies:
    {model: standard, dim: 20, points: 101, steps: 500000, prompts: 10000, probe_prompts: 10000,
     seeds: "0,1,2,3,4"}
train:
  steps: 500000
  points: 101
eval:
  prompts: 10000
