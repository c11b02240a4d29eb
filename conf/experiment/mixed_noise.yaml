# That of Vladymyrov et al. (arXiv 2402.14180): each prompt's sigma is uniform up to a maximum.
title: Mixed noise. A published benchmark
grid:
  - noise=random_sigma sigma_train=1,3,5,7 sigma_test=${sigma_train} task.dim=10 train.points=21
  - recipe=precise curriculum=none eval.ks=[20] baseline=[adaptive_ridge,posterior_mean]
measurements: [mixed_noise]
budget:
  smoke: train.steps=4
  laptop: model=deep train.steps=3000 eval.prompts=51200
  overnight:
    - model=compact train.steps=5000 eval.prompts=51200
    - recipe.target=given_seen recipe.read_out=weights recipe.focus=0.05
  paper: train.steps=50000 eval.prompts=100000 seed=0,1,2,3,4
figures:
  mixed_noise_table:
    table: true
    measure: mixed_noise.loss
    hue: noise
    note: >-
      Half the raw squared error, less that of ridge told each prompt's σ, which is uniform up to
      the maximum shown. Each model is trained on the noise that it is tested on. For maxima of 1,
      3, 5 and 7, Table 1 of Vladymyrov et al. (arXiv 2402.14180) has 0.003, 0.034, 0.068 and 0.092
      for adaptive ridge, and 0.002, 0.025, 0.047 and 0.057 for their 7-layer linear transformer.
