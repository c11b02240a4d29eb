# Drops or mends the demonstrations that the model finds least likely given the others.
_target_: icl_noise.predictors.Filter
action: drop  # or mend: show the model's own prediction in the place of the label
share: 0.25  # at most this share of the demonstrations are suspects
cutoff: 2.5  # a suspect misses its prediction by over this many median misses
folds: 4  # a prediction costs folds * rounds + 1 passes
rounds: 2
ks: ${eval.ks}
