# proportional, with a depth that doubles twice, and short prompts until the last steps.
_target_: icl_noise.data.Growing
start_dims: 5
share: 0.2
double_at: [0.3, 0.7]
short_length: 0.675
short_until: 0.85
