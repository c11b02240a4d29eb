lad:
  _target_: icl_noise.predictors.LeastAbsoluteDeviations
  ks: ${eval.ks}
