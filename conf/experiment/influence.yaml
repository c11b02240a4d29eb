# transfer, shrinkage, influence and mixture_control share their models.
title: Influence. How one label moves the prediction
grid:
  - noise=none,gaussian,student_t,cauchy,mixture sigma_train=1
  - test_noise=gaussian sigma_test=1 baseline=[least_squares,huber,posterior_mean]
measurements: [influence]
budget:
  smoke: task.dim=2 train.points=9 train.steps=4
  laptop: model=tiny task.dim=3 train.points=21 train.steps=3000 eval.prompts=5120 seed=0,1,2
  overnight:
    - model=compact task.dim=3 train.points=21 train.steps=6000 eval.prompts=5120
    - recipe.target=given_seen recipe.read_out=weights recipe.focus=0.05
  paper: seed=0,1,2,3,4
figures:
  influence:
    measure: influence.move
    hue: [noise, sigma_train]
    note: &pushed >-
      One label is pushed, on top of the test noise. Both axes are in standard deviations of the
      clean label.
  influence_size: {measure: influence.size, hue: [noise, sigma_train], note: *pushed}
