_target_: icl_noise.data.Skewed
