# The bounds below were fixed before any of these models was trained. Errors are at k = d unless
# stated, and each test uses the whole 90% interval over seeds and prompts.
# - Clean error predicts the error under sigma 1 if a line through their logarithms, over all
#   clean-trained models, has an R² of at least 0.9.
# - No effect of size is left if, at matched clean error, a larger size has between 1 / 1.1 and
#   1.1 times tiny's error under sigma 1, and likewise its gain from noisy training. To match,
#   each size's logarithms are interpolated between its lengths, where both sizes have models.
# - Tiny levels off if its longest training keeps over 0.8 of the clean error of a tenth as long.
# - The relation fails at k = 2d if the line's slope there is between -0.1 and 0.1.
title: Size or training. Which decides robustness?
grid:
  - model=tiny,small,standard sigma_train=0,1 sigma_test=[0,1]
  - task.dim=5 train.points=11 baseline=[ridge]
budget:
  smoke: train.steps=2,4
  laptop:
    - model=tiny: train.steps=200,600,2000,20000
    - model=small: train.steps=50,100,200,400,1000
    - model=standard: train.steps=50,100,200
    - seed=0,1,2 eval.prompts=5120
    - recipe.init_std=0.05 recipe.muon.iterations=3 recipe.target=given_seen
figures:
  size_and_length_table:
    table: true
    row: [model, train.steps]
    hue: sigma_train
    col: [sigma_test, k]
    k: [d, last]
    baselines: []
