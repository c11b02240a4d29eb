majority:
  _target_: icl_noise.predictors.Majority
