least_squares:
  _target_: icl_noise.predictors.LeastSquares
