# @package _global_
# Polynomials of several inputs, for which least squares needs much of the prompt.
defaults:
  - fig6

task:
  dim: ${oc.select:scale.polynomials.wide_dim,2}
train:
  points: ${oc.select:scale.polynomials.wide_points,${scale.polynomials.points}}
