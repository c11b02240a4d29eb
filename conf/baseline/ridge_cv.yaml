ridge_cv:
  _target_: icl_noise.predictors.RidgeCV
  ks: ${eval.ks}
