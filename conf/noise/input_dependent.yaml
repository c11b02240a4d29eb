_target_: icl_noise.data.InputDependent
follows: first_input  # or norm, half_space
