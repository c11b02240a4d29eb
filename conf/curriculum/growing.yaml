# curriculum=proportional, with a depth that doubles twice, and short prompts at first.
_target_: icl_noise.data.Growing
start_dims: 5
share: 0.2
double_at: [0.55, 0.85]
short_length: 0.675
short_until: 0.45
