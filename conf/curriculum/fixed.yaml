# Garg et al.'s.
_target_: icl_noise.data.FixedIntervals
start_dims: 5
interval: ${oc.select:scale.interval,2000}
