# @package _global_
# The authors' code: U(0, sigma), and the noisy label as the target. It centres noises as we do.
conventions:
  uniform: positive
  criteria: [raw]  # what experiment=table1 searches for
  points: ${oc.select:scale.thresholds.authors_points,null}  # and with how many points
train:
  target: noisy
eval:
  target: noisy
