ridge:
  _target_: icl_noise.predictors.Ridge
  penalty: null  # the mean square of each cell's noise
