_target_: icl_noise.data.Contamination
# Of the label that replaces, in standard deviations of the clean one.
spread: 1.0
