defaults:
  - /baseline@_usual_.baseline: [fitted_network, kernel_ridge, least_squares, knn, zero]
  - _self_

_target_: icl_noise.data.Relu
dim: 20
hidden: 100
