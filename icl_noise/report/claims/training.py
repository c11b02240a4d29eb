"""Claims (g) to (i): noisy training and model size."""

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.measures import above, label_noise, pooled
from icl_noise.report.claims.readings import AtTheEnd, Close, Cost, Large, Reading, Trained
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import jackknife, ratio
from icl_noise.store.batches import batch_sizes, leave_one_out, means_of

_WINDOWS = 20
_COSTLY = 0.05
_UNFAIR = "exact ridge would fail too"


def _loss(line: Grid, windows_back: int = 0) -> Array:
    """The mean loss in a twentieth of the steps, cut into batches to pair."""
    steps = line.settings["train.steps"]
    if (width := steps // _WINDOWS) < 2:
        raise Absent(f"a training of at least {2 * _WINDOWS} steps")
    end = steps - windows_back * width
    losses = (line.source.history(job)[["error"]][end - width : end] for job in line.by_seed())
    sizes = batch_sizes(width)
    return np.array([leave_one_out(means_of(loss.to_numpy()), sizes)[:, 0] for loss in losses])


def _loss_and_floor(grid: Grid, sigma: float, reading: Reading) -> tuple[Array, float]:
    line = grid.where(sigma_train=sigma)
    added = label_noise(line, sigma, reading, "train.target")
    return _loss(line) + added, float(line.errors(sigma, "ridge")[0, 0].mean()) + added


def _close_to_clean(grid: Grid, sigma: float, reading: Reading) -> Check:
    (loss, floor), (clean, clean_floor) = (_loss_and_floor(grid, s, reading) for s in (sigma, 0))
    what = f"sigma_train {sigma:g}: final loss"
    if Close.DIFFERENCE in reading:
        check = Check(f"{what} minus clean", jackknife(loss - clean), -_COSTLY, _COSTLY)
        perfect = floor - clean_floor
    elif Close.RATIO in reading:
        check = Check(f"{what} / clean", ratio(np.log(loss / clean)), 1 / 1.1, 1.1)
        perfect = floor / clean_floor
    else:
        gap = np.log(loss / floor) - np.log(clean / clean_floor)
        return Check(f"{what} over its floor / the same when clean", ratio(gap), 1 / 1.1, 1.1)
    return check.doubted("unfair", _UNFAIR) if perfect > check.most else check


def converges(grid: Grid, reading: Reading) -> list[Check]:
    sigmas = grid.values("sigma_train")
    checks = [_close_to_clean(grid, sigma, reading) for sigma in sigmas if 0 < sigma < 0.6]
    if not checks:
        raise Absent("a sigma_train between 0 and 0.6")
    for sigma in sigmas:
        line, what = grid.where(sigma_train=sigma), f"sigma_train {sigma:g}: final loss"
        final = _loss(line)
        fall = ratio(np.log(final / _loss(line, windows_back=1)))
        checks += [
            Check(f"{what} / the window before", fall, 1 / 1.05, 1.05),
            Check(f"{what} / that of predicting zero", ratio(np.log(final)), most=0.5),
        ]
    return checks


def _gain(size: Grid, reading: Reading) -> Array:
    def error(sigma_train: float, sigma: float) -> Array:
        errors = size.where(sigma_train=sigma_train).errors(sigma)
        return errors[..., -1] if AtTheEnd.LAST in reading else errors[..., 1:].mean(axis=-1)

    trained = above(size.values("sigma_train"), 0, "sigma_train")
    return pooled(
        np.log(error(sigma_train, sigma) / error(0, sigma))
        for sigma in above(size.sigmas, 0.5, "sigma_test")
        for sigma_train in ([sigma] if Trained.MATCHED in reading else trained)
    )


def _outgrows(grid: Grid, smaller: str) -> bool:
    """Whether standard beats the smaller size on clean prompts. After few steps it may not."""
    large, small = (
        grid.where(model=name, sigma_train=0).errors(0)[..., -1] for name in ("standard", smaller)
    )
    return ratio(np.log(large / small)).high < 1


def noisy_training_wins(grid: Grid, reading: Reading) -> list[Check]:
    standard = _gain(grid.where(model="standard"), reading)
    checks = [Check("standard: noisy-trained / clean-trained", ratio(standard), most=0.9)]
    for size in ("small", "tiny"):
        gap = ratio(standard - _gain(grid.where(model=size), reading))
        check = Check(f"that ratio for standard / for {size}", gap, most=1)
        note = f"standard is not better than {size} on clean prompts"
        checks.append(check if _outgrows(grid, size) else check.doubted("too weak a model", note))
    return checks


def cost_to_ridge(dim: int, k: int, sigma_train: float) -> float:
    """What the best possible learner pays for noisy training, after k clean demonstrations."""
    xs = np.random.default_rng(0).standard_normal((500, k, dim))
    spectrum, penalty = np.linalg.eigvalsh(xs.mT @ xs), sigma_train**2
    return float(np.mean((penalty / (spectrum + penalty)) ** 2)) - max(0, 1 - k / dim)


def noisy_training_costs(grid: Grid, reading: Reading) -> list[Check]:
    sigmas = above(grid.values("sigma_train"), 0, "sigma_train")
    sigmas = sigmas[-1:] if Large.LARGEST in reading else sigmas

    def cost(name: str) -> Array:
        size = grid.where(model=name)
        trained = pooled(size.where(sigma_train=sigma).errors(0) for sigma in sigmas)
        return (trained - size.where(sigma_train=0).errors(0))[..., -1]

    tiny, larger = cost("tiny"), {name: cost(name) for name in ("standard", "small")}
    if Cost.RELATIVE in reading:
        return [
            Check(f"tiny's cost minus twice {name}'s", jackknife(tiny - 2 * own), least=0)
            for name, own in larger.items()
        ]
    what = "noisy-trained minus clean-trained"
    checks = [
        Check(f"{name}: {what}", jackknife(own), most=_COSTLY) for name, own in larger.items()
    ]
    dim, k = grid.settings["task.dim"], grid.settings["eval.points"] - 1
    if np.mean([cost_to_ridge(dim, k, sigma) for sigma in sigmas]) > _COSTLY:
        checks = [check.doubted("unfair", _UNFAIR) for check in checks]
    return [*checks, Check(f"tiny: {what}", jackknife(tiny), least=_COSTLY)]
