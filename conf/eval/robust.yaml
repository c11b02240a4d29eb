# @package _global_
# Adds these to the chosen baselines. Spelt out, since Hydra refuses a file that is included twice.
baseline:
  ridge_cv:
    _target_: icl_noise.predictors.RidgeCV
    ks: ${eval.ks}
  huber:
    _target_: icl_noise.predictors.Huber
    epsilon: 1.35
    ks: ${eval.ks}
  lad:
    _target_: icl_noise.predictors.LeastAbsoluteDeviations
    ks: ${eval.ks}
  posterior_mean:
    _target_: icl_noise.predictors.PosteriorMean
    sweeps: 60
    ks: ${eval.ks}
