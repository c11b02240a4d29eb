"""The training objective with less noise in it: expected targets, and stretched inputs."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from icl_noise import data
from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import STANDARD
from icl_noise.data.prompts import Draw, draw_prompts
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.predictors.sampled import compute_noise_scale, draw_precisions
from icl_noise.specs import TrainSpec

# These go by exact type: a subclass may draw its noise in another way.
_SCALE_MIXTURES = (data.Gaussian, data.Laplace, data.StudentT, data.Cauchy)
_BOUNDED = (data.Uniform, data.Exponential)
_CANDIDATES, _IMPOSSIBLE = 2048, -1e30
# Added to the diagonal of the kernel, as a share of it, since past k = d the kernel is singular.
_JITTER = 1e-12
# With a stretch, queries below this share of the usual size get about the same weight.
_SMALL = 0.1


def check_target(spec: TrainSpec) -> str | None:
    """Return why `recipe.target` would change the best predictor, or None if it would not."""
    noise, target = spec.noise, spec.recipe.target
    if noise is None or target == "label":
        return None
    noise = noise.kind if isinstance(noise, data.Positional) and target == "given_clean" else noise
    kinds = noise.kinds if type(noise) is data.Mixture else (noise,)
    if target == "given_seen":
        if not spec.task.gaussian_weights:
            return f"the prior of the task {spec.task.name} is not known to be Gaussian"
        known = (*_SCALE_MIXTURES, *_BOUNDED)
        others = [kind.name for kind in kinds if type(kind) not in known]
        if others and type(noise) is not data.RandomSigma:
            return f"it would teach ridge, which is not the best under {others[0]} noise"
    elif not all(kind.built_in for kind in kinds) and _looks_ahead(spec):
        return f"{noise.name} noise shows later labels in earlier ones; use recipe.target=label"
    return None


def _looks_ahead(spec: TrainSpec) -> bool:
    """Check whether a demonstration's noise depends on the clean labels that come after it."""
    stage, half = Stage(spec.task.dim, spec.points), spec.points // 2
    drawn = draw_prompts(spec.task, 16, stage, Streams(0, Split.TRAIN, 0))
    changed = drawn.prompts.clean + 10 * spec.label_std * (np.arange(spec.points) >= half)
    before = drawn.add_noise(spec.noise, spec.sigma)
    after = drawn.replace_labels(changed).add_noise(spec.noise, spec.sigma)
    pairs = ((before.seen, after.seen), (before.xs, after.xs))
    return not all(np.array_equal(a[:, :half], b[:, :half]) for a, b in pairs)


def _draw_variances(noise: data.Noise, sigma: float, errors: Array, rng: Generator) -> Array:
    """Draw each label's hidden variance, given the noise that the label got."""
    if isinstance(noise, data.Gaussian):
        return np.full(errors.shape, sigma**2)
    return 1 / draw_precisions(noise, compute_noise_scale(noise, sigma), errors, rng)


def _subtract_ridge(features: Array, std: float, labels: Array, variances: Array) -> Array:
    """Return each label less the prediction of ridge, with labels weighted by their variances."""
    import torch

    inputs = torch.tensor(features, dtype=torch.float64)
    kernel = inputs @ inputs.mT * std**2
    diagonal = kernel.diagonal(dim1=1, dim2=2)
    diagonal += torch.from_numpy(variances) + _JITTER * diagonal + 1e-300
    # With L L' the covariance of the labels and L z = y, label k is L_kk z_k from its expectation.
    factor = torch.linalg.cholesky(kernel)
    whitened = torch.linalg.solve_triangular(factor, torch.tensor(labels)[..., None], upper=False)
    return np.asarray(factor.diagonal(dim1=1, dim2=2) * whitened[..., 0])


def _average_candidates(
    noise: data.Uniform | data.Exponential, sigma: float, candidates: Array, seen: Array
) -> Array:
    """Return one prompt's expected labels under bounded noise, where no ridge is the best.

    `candidates` is `(points, candidates)`: the labels of the true function, first, and of others
    from the prior. Each is the true one in proportion to its likelihood, so their weighted mean is
    an exact expectation, however few they are. More of them bring it closer to the posterior mean.
    """
    import torch

    if isinstance(noise, data.Uniform):
        (low, high), rate = noise.compute_bounds(sigma), 0.0
    else:
        low, high, rate = -sigma * noise.centred, np.inf, 1 / sigma
    labels = torch.from_numpy(candidates)
    errors = torch.tensor(seen[:-1, None], dtype=torch.float32) - labels[:-1]
    beyond = (errors - errors.clamp(low, high)).abs_().sign_()
    beyond[:, 0] = 0  # the true function is within the edges, whatever the rounding
    log_densities = beyond.mul_(_IMPOSSIBLE).sub_(errors, alpha=rate)
    so_far = torch.ones(len(errors), len(errors)).tril() @ log_densities  # faster than cumsum
    means = (so_far.softmax(dim=1) * labels[1:]).sum(dim=1)
    return np.concatenate([[0.0], means.numpy()])


def compute_residuals(spec: TrainSpec, drawn: Draw, seen: Array) -> Array:
    """Return `f(x_k)` less its expectation given the demonstrations before point k, at every k.

    Given any information that includes what the model sees, that expectation has the same expected
    gradient as `f(x_k)`, and so the same best predictor. Only the loss uses it.
    """
    noise, clean, streams = spec.noise, drawn.prompts.clean, drawn.streams
    if isinstance(spec.task, data.TablePrior):
        return clean - spec.task.expect_labels(len(clean), spec.stage(streams.step), streams)
    features, std = spec.task.features(drawn.prompts.xs), spec.task.std_of_weights
    variances, residuals = np.zeros(seen.shape), np.zeros(seen.shape)
    if spec.recipe.target != "given_seen" or noise is None:
        return _subtract_ridge(features, std, clean, variances)
    errors, rng = seen - clean, streams.open(Part.VARIANCES)
    parts = [(noise, spec.sigma)] * len(seen)
    if isinstance(noise, data.Mixture):
        parts = list(noise.draw_kinds(len(seen), spec.sigma, streams.open(Part.NOISE)))
    bounded = {
        i: (kind, sigma) for i, (kind, sigma) in enumerate(parts) if isinstance(kind, _BOUNDED)
    }
    if rows := [i for i in range(len(seen)) if i not in bounded]:
        if isinstance(noise, data.Mixture):
            variances[rows] = [_draw_variances(*parts[i], errors[i], rng) for i in rows]
        elif isinstance(noise, data.RandomSigma):
            variances += noise.draw_sigmas(len(seen), spec.sigma, streams.open(Part.NOISE)) ** 2
        else:
            variances = _draw_variances(noise, spec.sigma, errors, rng)
        residuals[rows] = (
            _subtract_ridge(features[rows], std, seen[rows], variances[rows]) - errors[rows]
        )
    if bounded:  # the prompts of a batch can share their candidates
        shape = (features.shape[-1], _CANDIDATES)
        weights = (std * streams.open(Part.CANDIDATES).standard_normal(shape)).astype(np.float32)
        for i, part in bounded.items():
            candidates = features[i].astype(np.float32) @ weights
            candidates[:, 0] = clean[i]
            residuals[i] = clean[i] - _average_candidates(*part, candidates, seen[i])
    return residuals


def check_stretch(spec: TrainSpec) -> str | None:
    """Return why `recipe.stretch` cannot be used, or None if it can."""
    if spec.recipe.stretch is None:
        return None
    if not spec.task.gaussian_weights:
        return f"the prior of the task {spec.task.name} is not known to be Gaussian"
    if spec.inputs != STANDARD:
        return f"it needs inputs=standard, not {spec.inputs.name}"
    if spec.noise and not spec.noise.is_known_to_leave_inputs:
        return f"{spec.noise.name} noise may depend on the inputs' size"
    return None


def draw_training_prompts(spec: TrainSpec, stage: Stage, streams: Streams) -> Draw:
    """Draw a step's clean prompts, with their inputs multiplied by `recipe.stretch` if it is set.

    A stretch is for tasks whose error is at rare large inputs. Wider inputs make those common, and
    `weight_queries` stops them from drowning the rest. Both depend on the inputs alone, which the
    model sees, so the best predictor stays as it is.
    """
    task, count, by = spec.task, spec.recipe.batch_size, spec.recipe.stretch
    if by is None:
        return draw_prompts(task, count, stage, streams, spec.inputs)
    # A noise whose size follows the labels' keeps the size that it has in a test.
    stretched = draw_prompts(task, count, stage, streams, data.ScaledInputs(by=by))
    return replace(stretched, label_std=spec.compute_unit(stage.dims) ** 0.5)


def weight_queries(spec: TrainSpec, drawn: Draw) -> Array:
    """Weight each query: with a stretch, by about the inverse of `E[f(x)^2]` given its x."""
    if spec.recipe.stretch is None:
        return np.ones(drawn.prompts.clean.shape)
    features = spec.task.features(drawn.prompts.xs) * spec.task.std_of_weights / drawn.label_std
    weights: Array = 1 / (_SMALL + (features**2).sum(axis=-1))
    return weights
