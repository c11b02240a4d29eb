"""Claims (g) to (i) and (k) to (m): noisy training, model size, polynomials and dimension."""

from collections.abc import Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims.measures import above, against, clean_error, lines, noisy, pooled
from icl_noise.report.claims.verdicts import Check
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import jackknife, ratio
from icl_noise.store.batches import batch_sizes, leave_one_out, means_of

ON_FEATURES = ("least_squares", "knn")
_WINDOWS = 20
_COSTLY = 0.05


def _loss(line: Grid, windows_back: int = 0) -> Array:
    """The logarithm of the mean loss in a twentieth of the steps, cut into batches to pair."""
    steps = line.settings["train.steps"]
    if (width := steps // _WINDOWS) < 2:
        raise Absent(f"a training of at least {2 * _WINDOWS} steps")
    end = steps - windows_back * width
    losses = (line.source.history(job)[["error"]][end - width : end] for job in line.by_seed())
    sizes = batch_sizes(width)
    return np.log([leave_one_out(means_of(loss.to_numpy()), sizes)[:, 0] for loss in losses])


def converges(grid: Grid) -> list[Check]:
    clean, checks = _loss(grid.where(sigma_train=0)), []
    sigmas = grid.values("sigma_train")
    if not any(0 < sigma < 0.6 for sigma in sigmas):
        raise Absent("a sigma_train between 0 and 0.6")
    for sigma in sigmas:
        line, name = grid.where(sigma_train=sigma), f"sigma_train {sigma:g}"
        final = _loss(line)
        if 0 < sigma < 0.6:
            checks.append(Check(f"{name}: final loss / clean", ratio(final - clean), 1 / 1.1, 1.1))
        fall = ratio(final - _loss(line, windows_back=1))
        checks += [
            Check(f"{name}: final loss / the window before", fall, 1 / 1.05, 1.05),
            Check(f"{name}: final loss / that of predicting zero", ratio(final), most=0.5),
        ]
    return checks


def _gain(size: Grid) -> Array:
    clean = size.where(sigma_train=0)
    return pooled(
        np.log(size.where(sigma_train=s).errors(s)[..., -1] / clean.errors(s)[..., -1])
        for s in above(size.sigmas, 0.5, "sigma_test")
    )


def _outgrows(grid: Grid, smaller: str) -> bool:
    """Whether standard beats the smaller size on clean prompts. After few steps it may not."""
    large, small = (
        grid.where(model=name, sigma_train=0).errors(0)[..., -1] for name in ("standard", smaller)
    )
    return ratio(np.log(large / small)).high < 1


def noisy_training_wins(grid: Grid) -> list[Check]:
    standard = _gain(grid.where(model="standard"))
    checks = [Check("standard: noisy-trained / clean-trained", ratio(standard), most=0.9)]
    for size in ("small", "tiny"):
        gap = ratio(standard - _gain(grid.where(model=size)))
        check = Check(f"that ratio for standard / for {size}", gap, most=1)
        reason = f"too weak a model: standard is not better than {size} on clean prompts"
        checks.append(check if _outgrows(grid, size) else check.doubted(reason))
    return checks


def noisy_training_costs(grid: Grid) -> list[Check]:
    checks = []
    for name in ("standard", "small", "tiny"):
        size = grid.where(model=name)
        sigmas = above(size.values("sigma_train"), 0, "sigma_train")
        trained = pooled(size.where(sigma_train=sigma).errors(0) for sigma in sigmas)
        cost = jackknife((trained - size.where(sigma_train=0).errors(0))[..., -1])
        what = f"{name}: noisy-trained minus clean-trained"
        tiny = name == "tiny"
        checks.append(Check(what, cost, least=_COSTLY) if tiny else Check(what, cost, most=_COSTLY))
    return checks


def _degree(grid: Grid, degree: int) -> list[tuple[Grid, float]]:
    return [(line, s) for line in lines(grid.where(**{"task.degree": degree})) for s in noisy(grid)]


def wins_on_polynomials(grid: Grid, rivals: Sequence[str] = ON_FEATURES) -> list[Check]:
    return [
        against("degree 2", _degree(grid, 2), rivals, wins=True),
        against("degree 3", _degree(grid, 3), rivals, wins=True),
        against("degree 4, late", _degree(grid, 4), rivals, wins=True, start=0.75),
    ]


def polynomials(grid: Grid) -> list[Check]:
    # The claim is that the model does not win at degree 5, so one better rival is enough.
    options = [against("degree 5", _degree(grid, 5), [r], wins=False) for r in ON_FEATURES]
    return [*wins_on_polynomials(grid), max(options, key=lambda check: check.effect.value)]


def easiest_polynomial_error(grid: Grid) -> float:
    return clean_error(grid.where(**{"task.degree": 2}, sigma_train=grid.values("sigma_train")[0]))


def _areas(grid: Grid) -> list[Array]:
    """For d = 3, 5 and 10: the error averaged over k and over `sigma_test`."""
    if len(grid.values("eval.points")) > 1:
        raise Absent("one prompt length for every d")
    return [
        pooled(grid.where(**{"task.dim": dim}).errors(sigma).mean(axis=-1) for sigma in grid.sigmas)
        for dim in (3, 5, 10)
    ]


def _ordered(grid: Grid, prefix: str = "") -> list[Check]:
    three, five, ten = _areas(grid)
    return [
        Check(f"{prefix}d = 5 / d = 3", ratio(np.log(five / three)), least=1),
        Check(f"{prefix}d = 10 / d = 5", ratio(np.log(ten / five)), least=1),
    ]


def dimensions(grid: Grid) -> list[Check]:
    three, five, ten = _areas(grid)
    share = jackknife((five - three) / (ten - three))
    what = "the step from d = 3 to 5 / from d = 3 to 10"
    return [*_ordered(grid), Check(what, share, most=1 / 3)]


def dimensions_after_noisy_training(grid: Grid) -> list[Check]:
    return [
        check
        for sigma in above(grid.values("sigma_train"), 0, "sigma_train")
        for check in _ordered(grid.where(sigma_train=sigma), f"sigma_train {sigma:g}: ")
    ]
