averaging:
  _target_: icl_noise.predictors.Averaging
