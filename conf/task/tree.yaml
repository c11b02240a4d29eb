defaults:
  - /baseline@_usual_.baseline: [greedy_tree, boosting, kernel_ridge, knn, zero]
  - _self_

_target_: icl_noise.data.Tree
dim: 20
depth: 4
