# @package _global_
# For linear functions depth helps and width does not.
model:
  layers: 12
  heads: 2
  width: 64
  expansion: 1
scale:
  usual_steps: 1150
