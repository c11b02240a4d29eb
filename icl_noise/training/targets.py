"""The training objective with less noise in it: expected targets, and stretched inputs."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from icl_noise.data import (
    Cauchy,
    Exponential,
    Gaussian,
    Laplace,
    Mixture,
    Noise,
    Positional,
    RandomSigma,
    ScaledInputs,
    StudentT,
    Task,
    Uniform,
)
from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import STANDARD
from icl_noise.data.prompts import Draw, draw
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.predictors.chains import laplace_precisions, student_precisions
from icl_noise.specs import TrainSpec

# Expected targets under noise with hard edges, where no ridge is the best predictor.
# The true function is hidden among candidates from the prior. Given the seen demonstrations and
# the candidates, each candidate is the true one in proportion to its likelihood. So the weighted
# mean of the candidates is an exact expectation, however few they are. More candidates, or fewer
# unknowns, bring that mean closer to the posterior mean.

EDGED = (Uniform, Exponential)
_CANDIDATES = 2048
_IMPOSSIBLE = -1e30


def draw_candidates(task: Task, rng: Generator) -> Array:
    """Weights from the prior, `(unknowns, candidates)`. The prompts of a batch can share them."""
    weights = task.std_of_weights * rng.standard_normal((task.unknowns, _CANDIDATES))
    return weights.astype(np.float32)


def expected_labels(
    noise: Uniform | Exponential,
    sigma: float,
    features: Array,
    clean: Array,
    seen: Array,
    candidates: Array,
) -> Array:
    """For one prompt, at each point, given the demonstrations before that point."""
    import torch

    if isinstance(noise, Uniform):
        (low, high), rate = noise.bounds(sigma), 0.0
    else:
        low, high, rate = -sigma * noise.centred, np.inf, 1 / sigma
    labels = torch.from_numpy(features.astype(np.float32) @ candidates)
    labels[:, 0] = torch.tensor(clean)
    errors = torch.tensor(seen[:-1, None], dtype=torch.float32) - labels[:-1]
    beyond = (errors - errors.clamp(low, high)).abs_().sign_()
    beyond[:, 0] = 0  # the true function is within the edges, whatever the rounding
    log_densities = beyond.mul_(_IMPOSSIBLE).sub_(errors, alpha=rate)
    so_far = torch.ones(len(errors), len(errors)).tril() @ log_densities  # faster than cumsum
    means = (so_far.softmax(dim=1) * labels[1:]).sum(dim=1)
    return np.concatenate([[0.0], means.numpy()])


# By exact type: a subclass may draw its noise in another way.
# Expected targets: the training objective with less noise in it.
# Let I be any information that includes what the model sees. Then E[f(x_query) | I] gives the same
# expected gradient as f(x_query), and so the same best predictor. Only the loss uses it.

_GAUSSIAN_GIVEN_A_VARIANCE = (Gaussian, Laplace, StudentT, Cauchy)
# Added to the diagonal of the kernel, as a share of it, since past k = d the kernel is singular.
_JITTER = 1e-12


def why_invalid(spec: TrainSpec) -> str | None:
    """The reason, if `recipe.target` would change the best predictor."""
    noise, target = spec.noise, spec.recipe.target
    if noise is None or target == "label":
        return None
    noise = noise.kind if isinstance(noise, Positional) and target == "given_clean" else noise
    kinds = noise.kinds if type(noise) is Mixture else (noise,)
    if target == "given_seen":
        if not spec.task.gaussian_weights:
            return f"the prior of the task {spec.task.name} is not known to be Gaussian"
        known = (*_GAUSSIAN_GIVEN_A_VARIANCE, *EDGED)
        others = [kind.name for kind in kinds if type(kind) not in known]
        if others and type(noise) is not RandomSigma:
            return f"it would teach ridge, which is not the best under {others[0]} noise"
    elif not all(kind.built_in for kind in kinds) and _looks_ahead(spec):
        return f"{noise.name} noise shows later labels in earlier ones; use recipe.target=label"
    return None


def _looks_ahead(spec: TrainSpec) -> bool:
    """Whether a demonstration is seen to depend on the clean labels that come after it."""
    drawn = draw(spec.task, 16, Stage(spec.task.dim, spec.points), Streams(0, Split.TRAIN, 0))
    half = spec.points // 2
    changed = drawn.prompts.clean + 10 * spec.label_std * (np.arange(spec.points) >= half)
    before, after = (
        one.with_noise(spec.noise, spec.sigma) for one in (drawn, drawn.relabelled(changed))
    )
    pairs = ((before.seen, after.seen), (before.xs, after.xs))
    return not all(np.array_equal(a[:, :half], b[:, :half]) for a, b in pairs)


def _variances(noise: Noise, sigma: float, errors: Array, rng: Generator) -> Array:
    """Each label's hidden variance, drawn given the noise that the label got."""
    if isinstance(noise, (Gaussian, *EDGED)):  # `surprises` replaces the edged prompts
        return np.full(errors.shape, sigma**2)
    if isinstance(noise, Laplace):
        return 1 / laplace_precisions(sigma * math.sqrt(0.5))(errors, rng)
    df, scale = (noise.df, noise.scale(sigma)) if isinstance(noise, StudentT) else (1, sigma)
    return 1 / student_precisions(df, scale)(errors, rng)


def surprises(spec: TrainSpec, drawn: Draw, seen: Array) -> Array:
    """`f(x_k)` less its expectation given the demonstrations before point k, at every k."""
    found, noise = _to_ridge(spec, drawn, seen), spec.noise
    if spec.recipe.target != "given_seen" or noise is None:
        return found
    parts = [(noise, spec.sigma)] * len(seen)
    if isinstance(noise, Mixture):
        parts = list(noise.parts(len(seen), spec.sigma, drawn.streams.open(Part.NOISE)))
    edged = {i: (kind, sigma) for i, (kind, sigma) in enumerate(parts) if isinstance(kind, EDGED)}
    if edged:
        candidates = draw_candidates(spec.task, drawn.streams.open(Part.CANDIDATES))
        features, clean = spec.task.features(drawn.prompts.xs), drawn.prompts.clean
        for i, part in edged.items():
            found[i] = clean[i] - expected_labels(*part, features[i], clean[i], seen[i], candidates)
    return found


def _to_ridge(spec: TrainSpec, drawn: Draw, seen: Array) -> Array:
    """The surprises of ridge, which weights each label by its hidden variance."""
    import torch

    given, variances = drawn.prompts.clean, np.zeros(seen.shape)
    if spec.recipe.target == "given_seen" and (noise := spec.noise):
        rng, errors, given = drawn.streams.open(Part.VARIANCES), seen - given, seen
        if isinstance(noise, Mixture):
            parts = noise.parts(len(seen), spec.sigma, drawn.streams.open(Part.NOISE))
            pairs = zip(parts, errors, strict=True)
            variances = np.array([_variances(*part, row, rng) for part, row in pairs])
        elif isinstance(noise, RandomSigma):
            sigmas = noise.sigmas(len(seen), spec.sigma, drawn.streams.open(Part.NOISE))
            variances += sigmas**2
        else:
            variances = _variances(noise, spec.sigma, errors, rng)
    features = torch.tensor(spec.task.features(drawn.prompts.xs), dtype=torch.float64)
    kernel = features @ features.mT * spec.task.std_of_weights**2
    diagonal = kernel.diagonal(dim1=1, dim2=2)
    diagonal += torch.from_numpy(variances) + _JITTER * diagonal + 1e-300
    # With L L' the covariance of the labels and L z = y, label k is L_kk z_k from its expectation.
    factor = torch.linalg.cholesky(kernel)
    whitened = torch.linalg.solve_triangular(factor, torch.tensor(given)[..., None], upper=False)
    unexpected: Array = (factor.diagonal(dim1=1, dim2=2) * whitened[..., 0]).numpy()
    return unexpected - (given - drawn.prompts.clean)


# `recipe.stretch`: training for tasks in which rare large inputs make most of the error.
# Wider inputs make the large ones common, and a weight on each query stops them from drowning the
# rest. Both depend on the inputs alone, which the model sees, so the best predictor stays as it
# is.

_SMALL = 0.1
"""Queries below this share of the usual size get about the same weight."""


def why_not_stretched(spec: TrainSpec) -> str | None:
    if spec.recipe.stretch is None:
        return None
    if not spec.task.gaussian_weights:
        return f"the prior of the task {spec.task.name} is not known to be Gaussian"
    if spec.inputs != STANDARD:
        return f"it needs inputs=standard, not {spec.inputs.name}"
    if spec.noise and not spec.noise.is_known_to_leave_inputs:
        return f"{spec.noise.name} noise may depend on the inputs' size"
    return None


def training_draw(spec: TrainSpec, stage: Stage, streams: Streams) -> Draw:
    task, count, by = spec.task, spec.recipe.batch_size, spec.recipe.stretch
    if by is None:
        return draw(task, count, stage, streams, spec.inputs)
    # A noise whose size follows the labels' keeps the size that it has in a test.
    usual = spec.unit(stage.dims) ** 0.5
    return replace(draw(task, count, stage, streams, ScaledInputs(by=by)), label_std=usual)


def query_weights(spec: TrainSpec, drawn: Draw) -> Array:
    """`(prompts, points)`: with a stretch, about the inverse of `E[f(x)^2]` given each query x."""
    if spec.recipe.stretch is None:
        return np.ones(drawn.prompts.clean.shape)
    features = spec.task.features(drawn.prompts.xs) * spec.task.std_of_weights / drawn.label_std
    weights: Array = 1 / (_SMALL + (features**2).sum(axis=-1))
    return weights
