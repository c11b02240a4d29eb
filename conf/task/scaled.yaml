_target_: icl_noise.data.ScaledWeights
dim: 20
by: 2.0
of: null  # as test_task, the training task; as task, linear
