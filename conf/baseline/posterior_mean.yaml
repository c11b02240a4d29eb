posterior_mean:
  _target_: icl_noise.predictors.PosteriorMean
  sweeps: 60
  ks: ${eval.ks}
