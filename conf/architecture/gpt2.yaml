_target_: icl_noise.models.GPT2
