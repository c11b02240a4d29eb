_target_: icl_noise.models.Llama
