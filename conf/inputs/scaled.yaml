_target_: icl_noise.data.ScaledInputs
by: 2.0
