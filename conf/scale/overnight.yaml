# @package _global_
# scale=laptop with the paper's number of prompts. Most experiments give it stronger models too.
defaults:
  - laptop

eval:
  prompts: 10000
