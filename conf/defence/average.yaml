# The mean of the model's predictions after several random orders of the demonstrations.
_target_: icl_noise.predictors.Average
orders: 8  # a prediction costs this many passes
share: 1.0  # below 1, each order shows a subset
ks: ${eval.ks}
