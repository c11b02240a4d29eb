"""The shipped model beside the public errors of Garg et al.'s checkpoint."""

from collections.abc import Iterator
from typing import Any

from benchmarks.common import PROMPTS, Row
from icl_noise import evaluate, load_model, sample_prompts
from icl_noise.data import BatchOutliers, Gaussian, Orthants, ScaledInputs, Skewed, Subspace

DIM = 20


def shipped() -> Iterator[Row]:
    model = load_model("pretrained")

    def errors(points: int, **test: Any) -> Any:
        return evaluate(model, sample_prompts(model.task, points, prompts=PROMPTS, **test)).error

    def row(what: str, ours: Any, gargs: str) -> Row:
        return Row(what, f"{', '.join(f'{error:.2g}' for error in ours)} (Garg et al.: {gargs})")

    yield row("clean, k = 20, 40, 100", errors(101)[[20, 40, 100]], "0.021, 0.00058, none")

    # Their `renormalize_ys` scales the noisy labels to the clean ones' variance.
    noisy = sample_prompts(model.task, 41, Gaussian(), 1.0, prompts=PROMPTS)
    labels = noisy.seen * (DIM / (DIM + 1)) ** 0.5
    found = ((model.predict(noisy.xs, labels) - labels) ** 2).mean(axis=0)[[15, 20, 40]] / DIM
    what = "Gaussian sigma 1, labels rescaled, scored on the noisy label, k = 15, 20, 40"
    yield row(what, found, "0.466, 0.968, 0.132")

    spoilt = [errors(41, noise=BatchOutliers(count=n), sigma=100)[40] for n in (1, 2, 4)]
    what = "1, 2, 4 outliers of size 100 in 64 prompts, scored on the clean label, k = 40"
    yield row(what, spoilt, "0.015, 0.037, 0.091")
    scaled = [errors(41, inputs=ScaledInputs(by=by))[40] for by in (1 / 3, 2, 3)]
    yield row("inputs times 1/3, 2, 3, k = 40", scaled, "0.30, 0.043, 0.58")
    yield row("skewed inputs, k = 40", [errors(41, inputs=Skewed())[40]], "0.124")
    yield row("orthants, k = 20", [errors(21, inputs=Orthants())[20]], "0.061")
    yield row("subspace, k = 10", [errors(11, inputs=Subspace())[10]], "0.037")
