# @package _global_
# Seconds, for tests. Its models learn next to nothing.
defaults:
  - override /model: tiny

scale:
  interval: 1  # so that curriculum=fixed completes too
train:
  steps: 20
eval:
  prompts: 64
