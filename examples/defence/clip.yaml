_target_: clipping_defence.Clip
limit: 3.0
ks: ${eval.ks}
