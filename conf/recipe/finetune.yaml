# @package _global_
# recipe=precise at rates that keep what a parent has learnt. It is the default with train.init_from.
defaults:
  - precise@recipe

recipe:
  lr: 0.0004
  muon:
    lr: 0.0005
    tuned_for_steps: null
scale:
  usual_steps: 100
