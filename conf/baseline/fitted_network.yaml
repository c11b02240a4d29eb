fitted_network:
  _target_: icl_noise.predictors.FittedNetwork
  hidden: 100
  steps: 100
  rate: 0.02
  ks: ${eval.ks}
