title: Heavy tails. Does training on one noise help under another?
grid:
  - task.dim=5 test_noise=laplace sigma_test=[0,1] baseline=[ridge,huber]
  - noise=none,gaussian,student_t sigma_train=1
  - noise=student_t: noise.df=3,10
budget:
  smoke: train.steps=4
  laptop: model=tiny train.steps=600 seed=0,1,2
measurements: [influence]
figures:
  heavy_tails: {hue: [noise, noise.df], col: sigma_test}
  heavy_tails_influence: {hue: [noise, noise.df], measure: influence.move, where: {sigma_test: 1}}
