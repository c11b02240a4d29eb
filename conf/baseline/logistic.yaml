logistic:
  _target_: icl_noise.predictors.Logistic
  penalty: 1.0
  ks: ${eval.ks}
