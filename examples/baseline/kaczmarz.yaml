kaczmarz:
  _target_: online_predictor.Kaczmarz
  rate: 1.0
