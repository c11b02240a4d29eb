_target_: icl_noise.data.Outliers
count: 4
centred: true
