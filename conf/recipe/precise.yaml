# The paper's tokens, and an objective with less noise in it than that of recipe=fast.
# docs/method.md explains the start and the target.
defaults:
  - fast

read_in: auto  # interleaved for GPT-2, and packed for an architecture that has no paired start
start: auto  # paired where that is possible
lr: 0.007
muon:
  lr: 0.024
  iterations: 5
  weight_decay: 0.05
decay: 0.9
position_std: 0.1
focus: null
target: given_clean
