defaults:
  - /baseline@_usual_.baseline: [lasso, least_squares, averaging, zero]
  - _self_

_target_: icl_noise.data.Sparse
dim: 20
nonzero: 3
