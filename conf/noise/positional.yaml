_target_: icl_noise.data.Positional
where: random  # or first, last
count: 1
kind: gaussian  # a built-in noise's name, or a mapping with a _target_
