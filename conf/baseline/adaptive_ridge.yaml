adaptive_ridge:
  _target_: icl_noise.predictors.AdaptiveRidge
  ks: ${eval.ks}
