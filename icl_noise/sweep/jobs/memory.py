"""Jobs that cannot fit in this machine's memory."""

import os
from collections.abc import Iterator

from icl_noise.data.prompts import drawn_at_once
from icl_noise.models import GPT2
from icl_noise.sweep.jobs.config import Config


def _memory() -> float:
    """The bytes that a process may use here."""
    if os.name != "posix":
        return float("inf")
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)


def memory_problems(config: Config) -> Iterator[str]:
    """From lower bounds, so that nothing is refused which would fit."""
    task, size, test = config.test_task, config.model, config.eval
    rows = drawn_at_once(task, [config.test_noise], test.prompts, config.test_inputs)
    trains = config.trains and not config.imported
    batch = config.recipe.batch_size * config.train.points if trains else 0
    blocks = size.layers if type(config.architecture) is GPT2 else 1
    weights = blocks * (4 + 2 * size.expansion) * size.width**2
    kept = (
        batch * size.layers * size.width * (8 + size.expansion) * (config.runtime.device == "cpu")
    )
    needs = {
        # The inputs, and the copy or the features that a predictor gets.
        f"eval.points={test.points}: a block of {rows} test prompts at task.dim={task.dim}": (
            8 * rows * test.points * (task.dim + task.unknowns)
        ),
        f"recipe.batch_size={config.recipe.batch_size}: a training step of this model": (
            12 * batch * task.dim + 4 * (weights + kept)
        ),
    }
    for what, needed in needs.items():
        if needed > _memory():
            yield f"{what} needs at least {needed / 1e9:.1f} GB; there are {_memory() / 1e9:.1f}"
