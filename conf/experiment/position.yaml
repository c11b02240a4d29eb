# architectures and position share their models, which all have packed tokens.
title: Position. How much one bad label hurts, by its distance from the query
grid:
  - architecture=gpt2,linear_attention,mamba,lstm recipe.read_in=packed
  - test_noise=plus_minus sigma_test=3 curriculum=none baseline=[least_squares]
measurements: [position]
budget:
  smoke: task.dim=2 train.points=7 train.steps=4
  laptop: model=tiny task.dim=5 train.points=16 train.steps=1500 seed=0,1,2
  paper: train.points=41 train.steps=50000 seed=0,1,2,3,4
figures:
  position:
    measure: position.rise
    hue: architecture
    note: >-
      One label gets the test noise. The rise is the last query's error less that on the same prompt
      with clean labels. 1 is the last demonstration.
