# @package _global_
# Really learns on a CPU.
train:
  steps: 2000
eval:
  prompts: 1280
