# transfer, shrinkage, influence and mixture_control share their models.
# The test noises are those with a floor, and make up the mixture.
title: Transfer. Training noise by test noise
grid:
  - test_noise=gaussian,uniform,exponential,laplace,student_t,cauchy sigma_test=1 eval=robust
  - noise=none,gaussian,uniform,exponential,laplace,student_t,cauchy,mixture sigma_train=1
budget:
  smoke: task.dim=2 train.points=9 train.steps=4
  laptop: model=tiny task.dim=3 train.points=21 train.steps=3000 eval.prompts=10240 seed=0,1,2
  overnight:
    - model=compact task.dim=3 train.points=21 train.steps=6000 eval.prompts=10240
    - recipe.target=given_seen recipe.read_out=weights recipe.focus=0.05
  paper: seed=0,1,2,3,4
figures:
  transfer:
    measure: excess
    x: test_noise
    hue: noise
    baselines: [huber]
    without: {test_noise: cauchy}
    note: Cauchy noise has no mean excess, and is in the tables.
  transfer_table:
    table: true
    measure: median
    hue: noise
    col: test_noise
    baselines: [huber, posterior_mean]
  transfer_mixture:
    table: true
    hue: noise
    col: test_noise
    against: {noise: mixture}
    note: A model's outputs are bounded, so its mean error exists under every noise.
