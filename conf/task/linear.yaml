_target_: icl_noise.data.Linear
dim: 20
