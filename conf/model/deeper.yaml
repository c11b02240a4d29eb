# @package _global_
# model=deep with more layers. By default it trains with curriculum=growing, which makes that cheap.
model:
  layers: 16
  heads: 2
  width: 64
  expansion: 1
scale:
  usual_steps: 1240
  grows: true
