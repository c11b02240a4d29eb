knn:
  _target_: icl_noise.predictors.NearestNeighbours
  neighbours: 3
