# One Slurm array, a task a job. Add hydra.launcher.partition=... and the like as needed.
defaults:
  - submitit_slurm

cpus_per_task: 4
mem_gb: 8
timeout_min: 240
# A job that runs out of time saves, is requeued and resumes, at most this often.
max_num_timeout: 50
array_parallelism: 32
