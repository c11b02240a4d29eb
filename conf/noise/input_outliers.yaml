_target_: icl_noise.data.InputOutliers
count: 4
