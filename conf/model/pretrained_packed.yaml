# A converged model with packed tokens, to compare with model=pretrained.
_pretrained_: pretrained_packed
