ridge_cv:
  _target_: icl_noise.predictors.RidgeCV
  ks: ${oc.select:eval.ks,null}
