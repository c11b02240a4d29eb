defaults:
  - /baseline@_usual_.baseline: [logistic, knn, posterior_mean, zero]
  - _self_

_target_: icl_noise.data.Classification
dim: 20
_usual_:
  noise: {_target_: icl_noise.data.SignFlip}  # sigma is the chance of a flip
  sigma_test: [0.0, 0.1, 0.2, 0.3, 0.4]
