huber:
  _target_: icl_noise.predictors.Huber
  epsilon: 1.35
  ks: ${eval.ks}
