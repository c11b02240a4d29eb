# diabetes, wine and iris come with scikit-learn, and the prior was chosen on them.
# `python launch/save_tables.py` puts the ten other tables in data/, or in $ICL_NOISE_DATA.
title: Real data. Does noisy training carry over to real tables?
grid:
  - test_task=table test_task.train_share=0 test_task.dim=20 eval.points=41 eval.ks=[10,20,30,40]
  - test_task.name=diabetes,wine,iris,auto,college,concrete,diamonds,hitters,houses,penguins,quakes,tips,wages
  - scale=smoke: test_task.name=diabetes
  - test_task.name=auto,college,concrete,diamonds,hitters,houses,penguins,quakes,tips,wages:
      - test_task.path=${oc.env:ICL_NOISE_DATA,data}/${test_task.name}.csv
  - test_task.name=wine: test_task.label=alcohol
  - test_task.name=iris: test_task.label=petal_width
  - test_task.name=auto: test_task.label=mpg
  - test_task.name=hitters: test_task.label=Salary
  - test_task.name=college: test_task.label=Grad.Rate
  - test_task.name=concrete: test_task.label=compressive_strength
  - test_task.name=quakes: test_task.label=mag
  - test_task.name=diamonds,houses: test_task.label=price
  - test_task.name=penguins: test_task.label=body_mass_g
  - test_task.name=tips: test_task.label=tip
  - test_task.name=wages: test_task.label=wage
  - test_noise=gaussian,outliers
  - test_noise=gaussian: sigma_test=[0,1]
  - test_noise=outliers: sigma_test=5
  - baseline=[bayesian_ridge,ridge_cv,huber,random_forest]
  - baseline.random_forest.trees=50 baseline.random_forest.ks=[40]
  - train.init_from=null,pretrained
  - train.init_from=null: model=pretrained,pretrained_tables
  - train.init_from=pretrained:
      - task=table_prior train.inherit=false train.points=41 sigma_train=0,1
      - recipe.batch_size=32 recipe.lr=0.004 recipe.muon.lr=0.009
      # The controls: no added noise, and no label noise at all.
      - sigma_train=0: task.unexplained=1,0
budget:
  smoke:
    - eval.points=5 eval.prompts=2 eval.ks=[4] baseline.random_forest.ks=[4]
    - train.init_from=pretrained: train.points=5 train.steps=1 recipe.batch_size=2
  laptop:
    - eval.prompts=128
    - train.init_from=pretrained: train.steps=400 seed=0,1,2
  paper:
    - eval.prompts=2048
    - train.init_from=pretrained: train.steps=10000 seed=0,1,2,3,4
figures:
  real_data: &ratios
    x: test_task.name
    hue: [model, task.unexplained, sigma_train]
    row: [test_noise, sigma_test]
    from_k: 10
    against: {predictor: bayesian_ridge}
    without: {predictor: [random_forest, huber, ridge_cv], model: pretrained}
    width: 9
    rename:
      "deeper, task.unexplained = 0; trained on clean labels": "control: no label noise"
      "deeper, task.unexplained = 1; trained on clean labels": unexplained variance alone
      "deeper, task.unexplained = 1; trained at σ = 1": unexplained variance and added noise
      "pretrained_tables, task.unexplained = 1; trained at σ = 1": pretrained_tables
    note: >-
      Every network is the shipped model, fine-tuned on the table prior. The prior was chosen on
      the first three tables.
  real_data_ratios: {<<: *ratios, table: true, without: {predictor: random_forest}}
