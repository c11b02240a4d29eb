_target_: icl_noise.data.Positional
where: first  # or last, random
count: 1
kind: gaussian  # a built-in noise's name, or a mapping with a _target_
