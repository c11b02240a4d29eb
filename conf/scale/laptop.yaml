# @package _global_
# Really learns on a CPU.
scale:
  # A wider model learns more from a step. Set train.steps to compare sizes at equal steps.
  steps_by_width: {w128: 1100, w256: 1100}
train:
  # model=deep, model=deeper and recipe=finetune have their own usual_steps.
  steps: ${oc.select:scale.usual_steps,${oc.select:scale.steps_by_width.w${oc.select:model.width,0},1500}}
eval:
  prompts: 1280
