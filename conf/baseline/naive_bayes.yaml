naive_bayes:
  _target_: icl_noise.predictors.NaiveBayes
  ks: ${eval.ks}
