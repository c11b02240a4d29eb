# Another name for auto: the baselines that the task's file names, or else the usual five.
defaults:
  - auto
