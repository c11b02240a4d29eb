zero:
  _target_: icl_noise.predictors.Zero
