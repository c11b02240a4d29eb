_target_: icl_noise.data.StudentT
df: 3
# Sigma is the standard deviation where there is one (df > 2). If false, always the scale.
matched: true
