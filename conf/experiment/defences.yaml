# noise=none is the shipped model as it is. The other two are fine-tuned on a noise of the test.
# The defences keep their defaults, which did best of a few settings on outliers at eval.seed=1.
title: Defences. Noisy fine-tuning against filtering, averaging and Huber
grid:
  - noise=none,gaussian,outliers defence=none,filter,average baseline=[ridge,huber]
  - noise=none: model=pretrained
  - noise=gaussian: train.init_from=pretrained sigma_train=1
  - noise=outliers: train.init_from=pretrained sigma_train=5
  - test_noise=gaussian,outliers,worst_case eval.points=41 eval.ks=[20,40]
  - test_noise=gaussian: sigma_test=[0,1]
  - test_noise=outliers: sigma_test=5
  - test_noise=worst_case: sigma_test=5 test_noise.count=2
budget:
  smoke:
    - noise=none,gaussian defence=none,filter test_noise=gaussian,worst_case
    - eval.points=22 eval.ks=[20,21] eval.prompts=2
    - noise=gaussian: train.points=22 train.steps=1 recipe.batch_size=2
    - test_noise=worst_case: test_noise.steps=1
    - defence=filter: defence.folds=2 defence.rounds=1
  laptop:
    - eval.prompts=768
    - noise=gaussian,outliers: train.points=41 train.steps=200
    - test_noise=worst_case: eval.prompts=96
  paper:
    - noise=gaussian,outliers: train.points=41 train.steps=2000 seed=0,1,2,3,4
figures:
  defences:
    x: defence
    hue: [noise, sigma_train]
    col: [test_noise, sigma_test]
    k: last
    baselines: [huber]
    y_scale: linear
    share_y: panel
    columns: 4
    note: >-
      The model trained on clean labels is the shipped one, and the others are fine-tuned from it.
      The worst case is searched for against each defended model, and is a lower bound. Huber gets
      the attacks on the undefended models, and is not attacked itself.
  defences_table: &table
    table: true
    row: [noise, sigma_train]
    hue: defence
    col: [test_noise, sigma_test, k]
    k: [d, last]
    baselines: []
  defences_paired: {<<: *table, against: {defence: none}}
  defences_baselines:
    table: true
    col: [test_noise, sigma_test, k]
    k: [d, last]
    where: {predictor: [ridge, huber], sigma_train: 0, defence: none}
