defaults:
  - /baseline@_usual_.baseline: [pool_posterior, least_squares, ridge, knn, zero]
  - _self_

_target_: icl_noise.data.Pool
dim: 20
size: 256
of: linear  # a built-in task's name, or a mapping with a _target_
seed: 0
