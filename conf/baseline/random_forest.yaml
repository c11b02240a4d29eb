random_forest:
  _target_: icl_noise.predictors.RandomForest
  trees: 100
  ks: ${eval.ks}
