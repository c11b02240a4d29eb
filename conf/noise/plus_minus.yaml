_target_: icl_noise.data.PlusMinus
