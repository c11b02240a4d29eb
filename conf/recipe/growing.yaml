# recipe=precise with a later decay, so that the blocks that join last still learn.
defaults:
  - precise

decay: 0.6
