kernel_ridge:
  _target_: icl_noise.predictors.KernelRidge
