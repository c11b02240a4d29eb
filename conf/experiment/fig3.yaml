title: Figure 3. Model size and noisy training
grid: model=standard,small,tiny sigma_train=0,0.2,0.4,0.6,0.8,1 sigma_test=[0,0.2,0.4,0.6,0.8,1]
budget:
  smoke: task.dim=2 train.points=5 train.steps=2
  laptop: task.dim=5 train.points=11 train.steps=450
  overnight:
    - train.points=41 train.steps=600 train.precision=bfloat16 recipe.target=given_seen
    - eval.prompts=1280
  paper: seed=0,1,2,3,4
