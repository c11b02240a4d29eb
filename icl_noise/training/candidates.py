"""Expected targets under noise with hard edges, where no ridge is the best predictor.

The true function is hidden among candidates from the prior. Given the seen demonstrations and the
candidates, each candidate is the true one in proportion to its likelihood. So the weighted mean of
the candidates is an exact expectation, however few they are. More candidates, or fewer unknowns,
bring that mean closer to the posterior mean.
"""

import numpy as np
from numpy.random import Generator

from icl_noise.data import Exponential, Task, Uniform
from icl_noise.data.streams import Array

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
