_target_: icl_noise.data.Proportional
start_dims: 5
share: 0.2
