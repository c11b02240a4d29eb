_target_: icl_noise.models.Mamba
state: 16
