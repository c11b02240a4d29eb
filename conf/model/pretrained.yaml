# The converged model inside the package. It is tested as it is, and decides all training settings.
_pretrained_: pretrained
