# Any scikit-learn regressor or classifier as the model. The name is optional.
name: five neighbours
estimator:
  _target_: sklearn.neighbors.KNeighborsRegressor
  n_neighbors: 5
