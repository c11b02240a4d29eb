# The converged model inside the package. It is tested as it is, and decides all training settings.
_pretrained_: true
layers: 20
heads: 2
width: 64
expansion: 1
