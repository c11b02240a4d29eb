# docs/reference.md explains each key.
read_in: packed
start: random
read_out: label
batch_size: 64
lr: 0.01
betas: [0.9, 0.95]
muon:
  lr: 0.02
  tuned_for_steps: 1000  # other lengths get lr * sqrt(1000 / steps), at most 3 * lr
  mlp_ratio: 0.35
  momentum: 0.85
  iterations: 3
  weight_decay: 0.0
warmup: 0.03
decay: 0.6
clip: 1.0
init_std: 0.03
position_std: 0.15
normalise: true
focus: 0.03
target: label
stretch: null
trains: all
