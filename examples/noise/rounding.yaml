_target_: rounding_noise.Rounding
