pool_posterior:
  _target_: icl_noise.predictors.PoolPosterior
  pool: null  # that of task, or else of test_task
