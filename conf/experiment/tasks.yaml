title: Tasks. Noisy training on four further tasks
grid:
  - task=sparse,relu,tree,classification curriculum=none baseline=[auto,posterior_mean]
  - task=sparse: sigma_train=0,0.5 sigma_test=[0,0.5]
  - task=relu: sigma_train=0,1 sigma_test=[0,1]
  - task=tree: sigma_train=0,0.5 sigma_test=[0,0.5]
  - task=classification: sigma_train=0,0.2 sigma_test=[0,0.2]
budget:
  smoke: model.layers=1 model.width=16 model.expansion=1 task.dim=4 train.points=5 train.steps=4
  laptop:
    - model=deep model.layers=4 model.expansion=2 seed=0,1,2
    - task=sparse:
        - task.dim=10 train.points=9 train.steps=4000 model.expansion=4
        - recipe.batch_size=128 recipe.muon.mlp_ratio=1 recipe.read_out=weights
    - task=relu: task.dim=4 train.points=33 train.steps=1500 model.heads=4
    - task=tree: task.dim=4 train.points=33 train.steps=2000 model.heads=4
    - task=classification: task.dim=5 train.points=25 train.steps=1200
  paper:
    - train.steps=100000 seed=0,1,2,3,4
    - task=sparse: train.points=41
figures:
  tasks: {hue: sigma_train, col: [task, sigma_test], columns: 4, share_y: panel}
  tasks_table: {table: true, row: [task, sigma_test], hue: sigma_train, against: {sigma_train: 0}}
