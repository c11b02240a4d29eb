_target_: icl_noise.data.Polynomial
dim: 1
degree: 2
