greedy_tree:
  _target_: icl_noise.predictors.GreedyTree
  depth: 2
  signs: false
  ks: ${eval.ks}
