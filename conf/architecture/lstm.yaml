_target_: icl_noise.models.Lstm
