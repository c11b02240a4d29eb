_target_: icl_noise.data.BatchOutliers
count: 16
batch: 64
multiplier: prompt  # or batch
