_target_: icl_noise.models.Module
module: convolutions.Convolutions
arguments:
  kernel: 3
