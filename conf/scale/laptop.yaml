# @package _global_
# Really learns on a CPU.
scale:
  # A wider model learns more from a step. Set train.steps to compare sizes at equal steps.
  steps_by_width: {w128: 1100, w256: 1100}
  # What each experiment gets: about three hours in all on two cores.
  main: {model: small, dim: 20, points: 41, steps: 2000, seeds: "0,1,2"}
  training: {steps: 900, seeds: "0"}
  thresholds: {seeds: "0"}
  sizes: {dim: 5, points: 11, steps: 450, seeds: "0"}
  polynomials: {model: tiny, points: 41, steps: 1000, prompts: 5120, seeds: "0"}
  dimensions: {model: tiny, points: 21, steps: 1200, seeds: "0,1,2"}
  noisy_dimensions: {seeds: "0"}
  # transfer, shrinkage and influence share their models: about an hour more.
  studies:
    {model: tiny, dim: 3, points: 21, steps: 3000, prompts: 10240, probe_prompts: 5120, seeds: "0,1,2"}
train:
  # model=deep and recipe=finetune have their own usual_steps.
  steps: ${oc.select:scale.usual_steps,${oc.select:scale.steps_by_width.w${model.width},1500}}
eval:
  prompts: 1280
