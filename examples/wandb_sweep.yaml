# A W&B sweep: `wandb sweep examples/wandb_sweep.yaml`, and then the `wandb agent` command that it prints.
method: bayes
run_cap: 20
metric:
  name: error_mean
  goal: minimize
parameters:
  sigma_train:
    min: 0.0
    max: 1.0
command:
  - icl-train
  - task.dim=5
  - ${args_no_hyphens}  # key=value; the agent's default, --key=value, is not an override
