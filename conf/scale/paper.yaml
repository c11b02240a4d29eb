# @package _global_
# The paper's sizes and recipe: hours a model on a GPU.
defaults:
  - override /model: standard

auto:
  curriculum: fixed
  recipe: paper
train:
  steps: 500000
  points: 101
eval:
  prompts: 10000
