# @package _global_
# The authors' code: U(0, sigma), and the noisy label as the target. It centres noises as we do.
conventions:
  uniform: positive
train:
  target: noisy
eval:
  target: noisy
