_target_: icl_noise.data.RandomSigma
low: 0.0
