# Whatever noise is, options included.
_same_as_noise_: true
