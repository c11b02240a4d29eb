"""The learning-rate schedule."""

from icl_noise.store.recipe import Recipe


def rate_factor(recipe: Recipe, step: int, steps: int) -> float:
    """A linear warm-up, a plateau at 1, and a linear decay that ends just above 0."""
    rising = (step + 1) / max(1.0, recipe.warmup * steps)
    falling = (steps - step) / max(1.0, recipe.decay * steps)
    return min(rising, 1.0, falling)
