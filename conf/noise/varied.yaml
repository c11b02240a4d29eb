_target_: icl_noise.data.Varied
