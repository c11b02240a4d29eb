boosting:
  _target_: icl_noise.predictors.Boosting
  rounds: 30
  rate: 0.2
  depth: 4
  penalty: 10.0
  bins: 15
  signs: false
  ks: ${eval.ks}
