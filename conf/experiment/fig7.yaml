title: Figure 7. Input dimension, with clean training
grid: task.dim=3,5,10 sigma_test=[0,0.2,0.4,0.6,0.8,1]
budget:
  smoke: train.points=21 train.steps=6
  laptop: model=tiny train.points=21 train.steps=1200 seed=0,1,2
  overnight: model=deep train.points=21 train.steps=4000 recipe.target=given_seen recipe.focus=0.03 seed=0,1,2
  paper: seed=0,1,2,3,4
figures:
  fig7: {hue: task.dim, col: sigma_test, baselines: [floor], share_y: panel}
