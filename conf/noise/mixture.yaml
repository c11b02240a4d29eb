_target_: icl_noise.data.Mixture
# Names of built-in noises, or mappings such as {_target_: icl_noise.data.StudentT, df: 5}.
kinds: [gaussian, uniform, exponential, laplace, student_t, cauchy]
# A prompt's sigma is uniform between sigma (1 - spread) and sigma (1 + spread).
spread: 1.0
