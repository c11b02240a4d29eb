"""The memory that a job needs: at least, to refuse it, and at most, to run others beside it."""

from collections.abc import Iterator

from icl_noise.data.prompts import drawn_at_once
from icl_noise.models import GPT2
from icl_noise.sweep.jobs.config import Config

# Python with torch, transformers and W&B's service, before any work.
_BYTES_OF_A_WORKER = 8e8
# Two tokens a point, the activations that the lower bound leaves out, and the optimiser's state.
_STEP_OVER_ITS_BOUND = 8


def _test_block(config: Config) -> tuple[int, int]:
    """The prompts held at once, and the bytes of their inputs and of a predictor's copy."""
    task, test = config.test_task, config.eval
    rows = drawn_at_once(task, [config.test_noise], test.prompts, config.test_inputs)
    return rows, 8 * rows * test.points * (task.dim + task.unknowns)


def _step(config: Config, on_cpu: bool) -> float:
    size, trains = config.model, config.trains and not config.imported
    batch = config.recipe.batch_size * config.train.points if trains else 0
    blocks = size.layers if type(config.architecture) is GPT2 else 1
    weights = blocks * (4 + 2 * size.expansion) * size.width**2
    kept = batch * size.layers * size.width * (8 + size.expansion) * on_cpu
    return 12 * batch * config.test_task.dim + 4 * (weights + kept)


def peak_memory(config: Config, on_gpu: bool) -> float:
    """A generous estimate of a worker's bytes."""
    errors = 8 * config.eval.prompts * config.eval.points * len(config.sigma_test)
    testing = 4 * _test_block(config)[1] + errors
    return _BYTES_OF_A_WORKER + _STEP_OVER_ITS_BOUND * _step(config, not on_gpu) + testing


def memory_problems(config: Config, memory: float) -> Iterator[str]:
    """From lower bounds, so that nothing is refused which would fit."""
    (rows, block), points, dim = _test_block(config), config.eval.points, config.test_task.dim
    needs = {
        f"eval.points={points}: a block of {rows} test prompts at task.dim={dim}": block,
        f"recipe.batch_size={config.recipe.batch_size}: a training step of this model": _step(
            config, config.runtime.device == "cpu"
        ),
    }
    for what, needed in needs.items():
        if needed > memory:
            yield f"{what} needs at least {needed / 1e9:.1f} GB; there are {memory / 1e9:.1f}"
