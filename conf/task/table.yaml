defaults:
  - /baseline@_usual_.baseline: [bayesian_ridge, ridge_cv, huber, knn, zero]
  - /baseline@_usual_.classes.baseline: [logistic, knn, zero]
  - _self_

_target_: icl_noise.data.Table
path: null  # a CSV or Parquet file
name: null  # what results call it; without a path: breast_cancer, diabetes, digits, iris or wine
label: null  # by default label, or in a bundled table target
columns: null  # by default all others that hold numbers
decimal: point  # or comma
train_share: 0.25  # of the rows: training uses these alone, and tests the others
dim: null  # the number of columns, or more: inputs are padded with zeros
_usual_:
  classes:  # for a label of two values
    noise: {_target_: icl_noise.data.Flip, to: any}
    sigma_test: [0.0, 0.1, 0.2, 0.3, 0.4]
