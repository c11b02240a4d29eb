# @package _global_
# The clean-trained model against the baselines, with outliers.
defaults:
  - override /test_noise: outliers

task:
  dim: ${scale.main.dim}
train:
  points: ${scale.main.points}
  steps: ${scale.main.steps}
baseline:
  robust_fit: ${oc.select:scale.main.huber,null}
sigma_test: [0, 0.1, 1, 10, 100]  # 0 is not drawn: it shows whether the model is strong enough to judge
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ${scale.main.model}
      test_noise.count: 1,2,4,8,16
      seed: ${scale.main.seeds}  # last, so that jobs side by side use different models
