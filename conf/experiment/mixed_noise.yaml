# That of Vladymyrov et al. (arXiv 2402.14180): each prompt's sigma is uniform up to a maximum.
title: Mixed noise. A published benchmark
grid:
  - noise=random_sigma sigma_train=1,3,5,7 sigma_test=${sigma_train} task.dim=10 train.points=21
  - recipe=precise curriculum=none eval.ks=[20] baseline=[adaptive_ridge,posterior_mean]
measurements: [mixed_noise]
budget:
  smoke: train.steps=4
  laptop: train.steps=3000 eval.prompts=51200
  overnight:
    - model=compact train.steps=5000 eval.prompts=51200
    - recipe.target=given_seen recipe.read_out=weights recipe.focus=0.05
  paper: train.steps=50000 eval.prompts=100000 seed=0,1,2,3,4
