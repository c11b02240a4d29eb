# Garg et al.'s: plain Adam at a constant rate on the plain mean squared error.
read_in: interleaved
start: random
read_out: label
batch_size: 64
lr: 1.0e-4
betas: [0.9, 0.999]
muon: null
warmup: 0.0
decay: 0.0
clip: null
init_std: 0.02
position_std: 0.02
normalise: false
focus: null
target: label
stretch: null
trains: all
