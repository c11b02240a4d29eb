defaults:
  - /baseline@_usual_.baseline: [majority, naive_bayes]
  - _self_

_target_: icl_noise.data.Text
path: null  # a CSV, TSV, Parquet, JSON Lines or .xlsx file
name: null  # what results call it; by default, a hash of its rows
text: text
label: label
repeats: null  # keep, to keep rows that repeat another
_usual_:
  noise: {_target_: icl_noise.data.Flip, to: any}  # sigma is the chance of a flip
  sigma_test: [0.0, 0.1, 0.2, 0.3, 0.4]
