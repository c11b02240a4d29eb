lasso:
  _target_: icl_noise.predictors.Lasso
  alpha: null  # follows each cell's noise
  ks: ${eval.ks}
