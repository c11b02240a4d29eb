# The objective of recipe=fast with less noise in it. docs/method.md explains the target.
defaults:
  - fast

read_in: auto
start: auto
muon:
  lr: 0.022
  iterations: 5
  weight_decay: 0.05
decay: 0.9
focus: null
target: given_clean
