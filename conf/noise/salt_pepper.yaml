_target_: icl_noise.data.SaltPepper
# In standard deviations of the clean label.
salt: 3.0
pepper: -3.0
replace: false
