_target_: icl_noise.data.WorstCase
count: 1
against: model  # or another_seed, seedN, a baseline such as least_squares, or nobody
steps: 8
