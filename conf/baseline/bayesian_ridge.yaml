bayesian_ridge:
  _target_: icl_noise.predictors.BayesianRidge
  ks: ${eval.ks}
