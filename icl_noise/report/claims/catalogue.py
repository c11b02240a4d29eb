"""Each claim in words, beside its test in words and in code.

Never move a bound, or add or drop a reading, to change a verdict.
"""

from functools import partial

from icl_noise.report.claims import functions, inference, readings, strength, table, training
from icl_noise.report.claims.measures import BASELINES
from icl_noise.report.claims.readings import Label, Panels, Pooling, Summary
from icl_noise.report.claims.verdicts import Claim

RULES = (
    "A check is an effect with a 90% interval over prompts and seeds, and a range that the whole "
    "interval must lie in. A reading is one fair way to turn a claim's words into checks: it holds "
    "if all its checks do, and fails if any does. A claim holds or fails only if all its readings "
    "agree, and depends if some hold and some fail. A verdict is about the models that were run.",
    "The other verdicts say why there is no answer. Inconclusive: an interval spans a bound. "
    "One seed: the readings agree, but on one trained model. Too weak a model: the model's own "
    "error on clean prompts could explain the result. Not specified: the paper leaves out "
    "something that the answer turns on. Not run: results are missing. A reading that exact ridge, "
    "the best possible learner, would fail is marked unfair and is not counted.",
    "The baselines are the paper's three: least squares, 3-NN and averaging. Least squares has no "
    "finite mean error for k within 1 of the number of unknowns. The geometric and plain means "
    "over k leave out that spike; the mean with the spike keeps it, and so least squares loses. "
    "The noisy label, which the authors' code scores against, adds sigma^2 / d to every error.",
    "Each claim's first reading was fixed before any result was seen. The others were added after "
    "the results of half-trained models were seen, and the authors' 40 demonstrations in (d) and "
    "(e) after the converged model's. The last six rows are our questions, not the paper's claims.",
)

_CLEAN = {"task": "linear", "sigma_train": 0}
_GAUSSIAN = {"task": "linear", "noise": "gaussian", "test_noise": "gaussian"}
_POLYNOMIAL = {**_GAUSSIAN, "task": "polynomial"}
_FOUR = "Under each additive noise,"

_claim = partial(Claim, weakness=strength.at_every_k, setting=_CLEAN)
_on_sizes = partial(Claim, weakness=strength.of_the_largest, setting=_GAUSSIAN)
_on_polynomials = partial(Claim, weakness=strength.on_the_easiest_polynomials, setting=_POLYNOMIAL)

PAPER_CLAIMS = (
    _claim(
        "a",
        "fig1",
        "For k < d the model tracks least squares.",
        f"{_FOUR} the model's mean error over the early k is within a factor 1.25 of least "
        "squares'.",
        inference.tracks,
        (readings.Early, Pooling, Label),
    ),
    _claim(
        "b",
        "fig1",
        "Near k = d least squares spikes and the model does not.",
        f"{_FOUR} the model's mean error for k within 1 of d is no spike. That of least squares "
        "is infinite there, which needs no test.",
        inference.no_spike,
        (readings.Spike, Pooling, Label),
    ),
    _claim(
        "c",
        "fig1",
        "Past d the model improves fast.",
        f"{_FOUR} the model's error falls to at most half that at k = d.",
        inference.improves,
        (readings.Fast, Pooling, Label),
    ),
    _claim(
        "d",
        "fig4",
        "The model beats the baselines under the four additive noises.",
        f"{_FOUR} the model's curve is lower than every baseline's.",
        inference.beats,
        (Summary, Panels, Label, readings.Length),
    ),
    _claim(
        "e",
        "fig4",
        "Under multiplicative and salt-and-pepper noise it is worse than the baselines and zero.",
        "The model's curve is higher than the baselines' and than zero's. Salt and pepper is "
        "shown, but cannot decide, since its values are ours.",
        inference.loses,
        (Summary, readings.Rival, readings.Heavy, readings.Length),
    ),
    _claim(
        "f",
        "table1",
        "The thresholds are those of Table 1.",
        "Each noise's threshold is within a factor 1.25 of the paper's. Salt and pepper is shown, "
        "but cannot decide, since its values are ours.",
        table.thresholds,
        (readings.Criterion,),
        unspecified="neither the paper nor its code says exactly how a threshold is found",
    ),
    _claim(
        "g",
        "fig2",
        "Below sigma_train 0.6 the final loss is close to clean training's, and all converge.",
        "Below 0.6, the loss over the last twentieth of the steps is within a factor 1.1 of clean "
        "training's, or within 0.05 of it. At every sigma_train it is within a factor 1.05 of the "
        "twentieth before, and at most half that of predicting zero.",
        training.converges,
        (readings.Close, Label),
        weakness=strength.at_the_last_k,
        setting=_GAUSSIAN,
    ),
    _on_sizes(
        "h",
        "fig3",
        "Above sigma_test 0.5 noisy training wins clearly, less so for smaller models.",
        "Pooled over those sigmas, the noisy-trained standard model has at most 0.9 of the "
        "clean-trained one's error, and that ratio is lower than small's and tiny's. Sizes are "
        "compared only where standard is better on clean prompts.",
        training.noisy_training_wins,
        (readings.AtTheEnd, readings.Trained),
    ),
    _on_sizes(
        "i",
        "fig3",
        "At sigma_test 0 large training noise costs standard and small little, and tiny much.",
        "The cost is the error that noisy training adds at the last k. It is at most 0.05 for "
        "standard and small and at least 0.05 for tiny; or tiny's is at least twice theirs.",
        training.noisy_training_costs,
        (readings.Large, readings.Cost),
    ),
    _claim(
        "j",
        "fig5",
        "With outliers the model beats the baselines, more so as they grow.",
        "For each number of outliers the model's curve is lower than every baseline's, and its "
        "ratio to the best baseline falls as the outliers grow.",
        inference.outliers,
        (Summary, Panels, readings.Growth, readings.Outliers),
        elsewhere={readings.Outliers.CODE: "fig5_authors"},
    ),
    _on_polynomials(
        "k",
        "fig6",
        "The model wins at degrees 2 and 3, wins late at 4, and loses at 5.",
        "Pooled over sigma_train and over sigma_test above 0, the model's curve is lower than "
        "those of least squares and 3-NN at degrees 2 and 3, and over the last quarter of k at 4. "
        "At 5 it is higher than one of them.",
        functions.polynomials,
        (Summary, readings.Inputs),
        elsewhere={readings.Inputs.SEVERAL: "fig6_wide"},
        unspecified="the paper gives no number of inputs, and its formula mixes up its indices",
    ),
    _claim(
        "l",
        "fig7",
        "Larger d is worse: 3 and 5 are close, 10 is much worse.",
        "The error averaged over sigma_test rises from d = 3 to 5 to 10, and the first step is at "
        "most a third of the whole rise.",
        functions.dimensions,
        (readings.OverK, readings.Unit),
        setting={**_GAUSSIAN, "sigma_train": 0},
    ),
    _claim(
        "m",
        "fig8",
        "The same order holds with noisy training.",
        "At each sigma_train above 0, the error averaged over sigma_test rises from d = 3 to 5 to "
        "10.",
        functions.dimensions_after_noisy_training,
        (readings.OverK, readings.Unit),
        setting=_GAUSSIAN,
    ),
)

_RAW = "Raw error against the noisy label gives"
FURTHER_CLAIMS = (
    _claim(
        "d+ridge",
        "fig4",
        "Under additive noise the model is within 10% of ridge, which is told sigma.",
        f"{_FOUR} the model's curve is at most 1.1 times ridge's. Under Gaussian noise ridge is "
        "the best possible predictor, so nothing can beat it.",
        inference.matches_ridge,
        (Summary,),
    ),
    _claim(
        "j+zero",
        "fig5",
        "Claim (j) is still true with zero among the baselines.",
        "The test of (j), in each panel and as the paper's text places outliers.",
        partial(inference.outliers, rivals=(*BASELINES, "zero")),
        (Summary,),
    ),
    _claim(
        "j+ridge",
        "fig5",
        "With outliers the model also beats ridge, which is told their variance.",
        "In each panel the model's curve is lower than ridge's and every baseline's.",
        partial(inference.beats_with_outliers, rivals=(*BASELINES, "ridge")),
        (Summary,),
    ),
    _on_polynomials(
        "k+ridge",
        "fig6",
        "Where (k) says it wins, the model is within 10% of ridge, which is told sigma.",
        "Pooled as in (k), the model's curve is at most 1.1 times ridge's.",
        functions.polynomials_match_ridge,
        (Summary,),
    ),
    _claim(
        "f-raw3",
        "table1",
        f"{_RAW} Table 1's one threshold for Gaussian, exponential and Poisson noise.",
        "The three thresholds are within a factor 1.25 of the paper's. These noises have equal "
        "variance, so that is one match and not three. The model's own raw error on clean prompts "
        "must be at most 0.1.",
        lambda grid, _: table.by_raw_error(grid, ("gaussian", "exponential", "poisson")),
        (),
    ),
    _claim(
        "f-raw6",
        "table1",
        f"{_RAW} all of Table 1.",
        "The test of (f-raw3), for all six noises.",
        lambda grid, _: table.by_raw_error(grid),
        (),
    ),
)

CLAIMS = (*PAPER_CLAIMS, *FURTHER_CLAIMS)
