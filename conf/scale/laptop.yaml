# @package _global_
# Really learns on a CPU.
scale:
  # A wider model learns more from a step. Set train.steps to compare sizes at equal steps.
  steps_by_width: {w128: 1100, w256: 1100}
  # What each experiment gets. `make plan` gives the time.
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
  # shift, worst_case, convergence and attention share these models.
  linear:
    {model: deep, dim: 8, points: 17, steps: 2500, attacked_prompts: 512, seeds: "0,1,2",
     at_steps: [50, 100, 200, 400, 800, 1200, 1600, 2000]}
  # architectures and position share these.
  architectures: {model: tiny, dim: 5, points: 16, steps: 1500, seeds: "0,1,2"}
  finetuning: {points: 41, steps: 128, at_steps: [0, 2, 4, 8, 16, 32, 64], seeds: "0,1,2"}
  authors: {model: tiny, steps: 5001, seeds: "0"}
  mixed_noise: {model: deep, steps: 3000, prompts: 51200, seeds: "0"}
  language_models:
    {models: "smollm2_135m,smollm2_360m,tiny", dim: 1, points: 25, steps: 400, prompts: 128, seeds: "0,1,2"}
  tasks:
    layers: 4
    width: 64
    seeds: "0,1,2"
    icl_noise:
      data:
        Sparse:
          {dim: 10, points: 9, steps: 4000, heads: 2, expansion: 4, batch: 128, mlp_ratio: 1,
           read_out: weights}
        Relu: {dim: 4, points: 33, steps: 1500, heads: 4, expansion: 2}
        Tree: {dim: 4, points: 33, steps: 2000, heads: 4, expansion: 2}
        Classification: {dim: 5, points: 25, steps: 1200, heads: 2, expansion: 2}
train:
  # model=deep and recipe=finetune have their own usual_steps.
  steps: ${oc.select:scale.usual_steps,${oc.select:scale.steps_by_width.w${oc.select:model.width,0},1500}}
eval:
  prompts: 1280
