# docs/reference.md explains every key.
defaults:
  - task: auto
  - inputs: standard
  - noise: auto
  # test_noise=NAME loads noise/NAME.yaml, so a new noise is one file for both uses. So do these.
  - optional test_task: same
  - optional task@test_task: ${test_task}
  - optional test_inputs: same
  - optional inputs@test_inputs: ${test_inputs}
  - optional test_noise: same
  - optional noise@test_noise: ${test_noise}
  - architecture: gpt2
  - model: deeper
  - curriculum: auto
  - recipe: auto
  - defence: none
  - baseline: [auto]
  - _self_
  - conventions: ours
  - scale: laptop
  - eval: null
  - override hydra/launcher: auto

# What auto stands for. A task's file may name its own noise, sigma_test and baseline, and with
# train.init_from the task is the parent's.
auto:
  task: linear
  noise: gaussian
  sigma_test: [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
  baseline: [least_squares, ridge, knn, averaging, zero]
  curriculum: proportional
  recipe: precise
  growing:  # for a GPT-2 of model=deeper that has no parent
    curriculum: growing
    recipe: growing
  finetuning:
    curriculum: none
    recipe: finetune

sigma_train: 0.0
sigma_test: auto
seed: 0
store: outputs
imported: null  # the id of a model from `icl-runs import`, to test instead of training one

train:
  steps: ???  # from scale
  points: null  # the demonstrations that the task needs plus one, and at least 11
  target: clean  # or noisy
  precision: float32  # or bfloat16, or on a GPU tf32
  clean_steps: 0  # the noise begins after this many of the steps
  init_from: null  # the id of a stored model, or pretrained, to fine-tune
  inherit: true  # keep the parent's label unit and all its positions

eval:
  prompts: ???  # from scale
  points: null  # as in training
  target: clean  # or noisy
  seed: 0  # apart from seed, so that every model sees the same prompts
  extrapolate: false
  ks: null  # where defences and the costly baselines run: a list, all, or by default eight values
  at_steps: []  # also keep and test the model after these numbers of steps

measurements: []  # beside the error: any of shrinkage, influence, position, attention, mixed_noise

threshold:
  criteria: []  # any of satisfactory, beats_baselines, comparable, raw
  low: 0.001
  high: 16.0

runtime:
  device: auto
  threads: null
  compile: false
  checkpoint_seconds: 30

wandb:
  mode: auto  # online if logged in, otherwise offline; or online, offline, disabled
  project: ${oc.env:WANDB_PROJECT,icl-noise}
  entity: null
  timeout: 120  # seconds that a finished job waits for W&B
