# @package _global_
# Really learns on a CPU.
scale:
  # A wider model learns more from a step. Set train.steps to compare sizes at equal steps.
  steps_by_width: {w128: 1300, w256: 1300}
train:
  steps: ${oc.select:scale.steps_by_width.w${model.width},2000}
eval:
  prompts: 1280
