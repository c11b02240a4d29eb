# @package _global_
# Seconds, for tests. Its models learn next to nothing.
scale:
  interval: 1  # so that curriculum=fixed completes too
train:
  steps: 20
eval:
  prompts: 64
