_target_: icl_noise.data.Exponential
centred: true
