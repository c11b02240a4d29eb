posterior_mean:
  _target_: icl_noise.predictors.PosteriorMean
  sweeps: 120
  ks: ${oc.select:eval.ks,null}
