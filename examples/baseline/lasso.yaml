# Any scikit-learn regressor, with no class of your own.
lasso:
  _target_: icl_noise.predictors.Sklearn
  ks: ${eval.ks}
  estimator:
    _target_: sklearn.linear_model.Lasso
    alpha: 0.05
    fit_intercept: false
