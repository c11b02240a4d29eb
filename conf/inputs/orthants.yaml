_target_: icl_noise.data.Orthants
