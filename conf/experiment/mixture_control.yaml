# transfer, shrinkage, influence and mixture_control share their models.
title: Mixture control. Training on varied kinds, varied sigmas, both or neither
grid:
  - test_noise=gaussian,uniform,exponential,laplace,student_t,cauchy sigma_test=[0.25,1,3]
  - noise=mixture noise.kinds=[gaussian],[gaussian,uniform,exponential,laplace,student_t,cauchy]
  - noise.spread=0,1 sigma_train=1 baseline=[ridge]
  - test_noise=gaussian: measurements=[shrinkage]
budget:
  smoke: task.dim=2 train.points=9 train.steps=4
  laptop: model=tiny task.dim=3 train.points=21 train.steps=3000 eval.prompts=10240 seed=0,1,2
  overnight:
    - model=compact task.dim=3 train.points=21 train.steps=6000 eval.prompts=10240
    - recipe.target=given_seen recipe.read_out=weights recipe.focus=0.05
  paper: seed=0,1,2,3,4
figures:
  mixture_control:
    x: test_noise
    hue: [noise, noise_options]
    col: sigma_test
    baselines: []
    measure: median
    share_y: panel
    note: &legend kinds=gaussian fixes the kind of the training noise, and spread=0.0 fixes its σ.
  mixture_control_table:
    table: true
    hue: [noise, noise_options]
    col: [test_noise, sigma_test]
    where: {test_noise: [gaussian, cauchy]}
    baselines: []
    measure: median
    note: *legend
  mixture_control_penalty:
    table: true
    measure: shrinkage.penalty
    hue: [noise, noise_options]
    where: {test_noise: gaussian}
    note: *legend
