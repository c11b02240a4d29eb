# As slurm_cpu, with one GPU a job.
defaults:
  - slurm_cpu

gpus_per_node: 1
mem_gb: 16
