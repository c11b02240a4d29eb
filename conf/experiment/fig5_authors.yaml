# @package _global_
# Fig 5 as the authors' code makes it: a count is of a whole batch, and the noisy label is scored.
defaults:
  - override /test_noise: batch_outliers
  - override /conventions: authors
  - override /baseline: [least_squares, ridge, knn, averaging, zero, huber]

task:
  dim: ${scale.main.dim}
train:
  points: ${scale.main.points}
  steps: ${scale.main.steps}
eval:
  points: ${oc.select:scale.main.authors_points,null}
sigma_test: [0, 0.1, 1, 10, 100]  # 0 is not drawn: it shows whether the model is strong enough to judge
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.main.model}
      test_noise.count: 1,2,4,8,16
      seed: ${scale.main.seeds}  # last, so that jobs side by side use different models
