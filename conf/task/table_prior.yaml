defaults:
  - /baseline@_usual_.baseline: [ridge_cv, knn, zero]
  - _self_

_target_: icl_noise.data.TablePrior
dim: 20
unexplained: 1.0
nonlinear: 0.4
irrelevant: 0.6
two_classes: 0.15
_usual_:
  noise: {_target_: icl_noise.data.Varied}
