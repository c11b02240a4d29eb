lad:
  _target_: icl_noise.predictors.LeastAbsoluteDeviations
  ks: ${oc.select:eval.ks,null}
