_target_: icl_noise.data.Subspace
share: 0.5
