_target_: icl_noise.data.Poisson
centred: true
