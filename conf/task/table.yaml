defaults:
  - /baseline@_usual_.baseline: [bayesian_ridge, ridge_cv, huber, knn, zero]
  - /baseline@_usual_.classes.baseline: [logistic, knn, majority]
  - _self_

_target_: icl_noise.data.Table
path: null  # a CSV, TSV, Parquet, JSON Lines or .xlsx file
name: null  # what results call it; without a path: breast_cancer, diabetes, digits, iris or wine
label: null  # by default label, or in a bundled table target
kind: null  # of the label: classes or number; needed only where its values could be either
columns: null  # by default all others that hold numbers or categories
decimal: null  # point or comma; needed only where the cells could have either
repeats: null  # drop or keep rows that repeat another; needed only where they may do so by chance
train_share: 0.25  # of the rows: training uses these alone, and tests the others
dim: null  # the most inputs: fewer are padded with zeros, and categories that do not fit stay out
_usual_:
  classes:  # for a label of classes
    noise: {_target_: icl_noise.data.Flip, to: any}
    sigma_test: [0.0, 0.1, 0.2, 0.3, 0.4]
