_target_: icl_noise.data.Uniform
# matched: standard deviation sigma. printed: half-width sqrt(3 sigma). positive: U(0, sigma).
form: ${oc.select:conventions.uniform,matched}
