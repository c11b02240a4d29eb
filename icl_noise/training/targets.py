"""Expected targets: the training objective with less noise in it.

Let I be any information that includes what the model sees. Then E[f(x_query) | I] gives the same
expected gradient as f(x_query), and so the same best predictor. Only the loss uses it.
"""

import math

import numpy as np
from numpy.random import Generator

from icl_noise.data import (
    Cauchy,
    Gaussian,
    Laplace,
    Mixture,
    Noise,
    Positional,
    RandomSigma,
    StudentT,
)
from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import Draw, draw
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.predictors.chains import laplace_precisions, student_precisions
from icl_noise.specs import TrainSpec
from icl_noise.training.candidates import EDGED, draw_candidates, expected_labels

# By exact type: a subclass may draw its noise in another way.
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
