# docs/performance.md says what each choice buys.
read_in: packed
batch_size: 64
lr: 0.01
betas: [0.9, 0.95]
muon:
  lr: 0.015
  mlp_lr: 0.0075
  momentum: 0.95
  iterations: 4
warmup: 0.03
decay: 0.5
clip: 1.0
init_std: 0.05
normalise: true
focus: 0.03
