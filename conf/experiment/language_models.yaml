title: Language models. Prompts as text, beside a trained network
grid:
  - task=linear,classification task.dim=1 curriculum=none eval.ks=all baseline=[posterior_mean,zero]
  - task=linear: sigma_test=[0,0.6]
  - task=classification: sigma_test=[0,0.25]
budget:
  smoke: model=smollm2_135m,tiny train.points=5 train.steps=4 eval.prompts=4
  laptop:
    - model=smollm2_135m,smollm2_360m,tiny train.points=25 train.steps=400 eval.prompts=128
    - seed=0,1,2
  paper: model=smollm2_135m,smollm2_360m,small train.steps=5000 eval.prompts=2000 seed=0,1,2,3,4
figures:
  language_models: {hue: model, col: [task, sigma_test], y_scale: linear, y_range: [0, 1.6]}
  language_models_table: {table: true, hue: model, col: [task, sigma_test], from_k: 13}
  language_models_accuracy:
    table: true
    measure: accuracy
    hue: model
    where: {task: classification}
    from_k: 13
