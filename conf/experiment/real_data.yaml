# The tables come with scikit-learn.
title: Real data. Noisy labels in tables
grid:
  - test_task=table eval.ks=all
  - test_task=table:
      - test_task.name=diabetes,wine,iris,breast_cancer test_task.train_share=0 eval.points=31
      - scale=smoke: test_task.name=diabetes
      - sigma_train=0,1,4 sigma_test=[0,0.5,1] test_noise=gaussian baseline=[ridge_cv,huber]
      - sigma_train=0: model=pretrained
      - sigma_train=1,4: train.init_from=pretrained noise=gaussian train.points=41 train.steps=200
      - test_task.name=wine: test_task.label=alcohol
      - test_task.name=iris: test_task.label=petal_width
      - test_task.name=breast_cancer:
          - test_noise=flip sigma_test=[0,0.2,0.4]
          - "test_task.columns=[mean_radius,mean_texture,mean_perimeter,mean_area,mean_smoothness,\
            mean_compactness,mean_concavity,mean_concave_points,mean_symmetry,\
            mean_fractal_dimension]"
budget:
  smoke:
    - eval.points=5 eval.prompts=2
    - sigma_train=1,4: train.points=5 train.steps=1 recipe.batch_size=2
  laptop:
    - test_task=table: eval.prompts=512
  paper:
    - eval.prompts=2048
    - sigma_train=1,4: train.steps=2000 seed=0,1,2,3,4
figures:
  real_data:
    where: {test_task: table}
    x: sigma_test
    hue: sigma_train
    col: test_task.name
    from_k: 21
    share_y: panel
    columns: 4
    note: >-
      The labels are disease progression, alcohol, petal width and the diagnosis, for which σ is the
      chance of a flip. Every predictor gets standardised columns and labels. Each fine-tuned model
      is one seed, and has seen linear functions alone.
  real_data_ratios:
    table: true
    where: {test_task: table}
    row: test_task.name
    hue: sigma_train
    col: sigma_test
    from_k: 21
    against: {predictor: ridge_cv}
