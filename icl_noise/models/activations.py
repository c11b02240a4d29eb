"""Recording a model's hidden states and attention weights."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.streams import Array


class Activations(NamedTuple):
    """A model's activations, one row per prompt. Shorter prompts are padded with 0 or -1."""

    hidden: NDArray[np.float32]
    """`(prompts, 1 + layers, tokens, width)`: the tokens as read in, then after each layer."""
    attention: NDArray[np.float32] | None
    """`(prompts, layers, heads, tokens, tokens)`: from each token to each. None if it has none."""
    predictions: Array
    """`(prompts, layers, points)`: the model's own read-out, put after each layer."""
    label_in: NDArray[np.int64]
    """`(prompts, tokens)`: the demonstration whose label a token holds, or -1."""
    token_of_query: NDArray[np.int64]
    """`(prompts, points)`: the token at which each prediction is read."""

    @classmethod
    def concatenate(cls, parts: Sequence["Activations"]) -> "Activations":
        """Concatenate batches of prompts, padding each array to the largest shape."""

        def join_arrays(arrays: Sequence[Any]) -> Any:
            if arrays[0] is None:
                return None
            shape = np.max([array.shape for array in arrays], axis=0)
            gaps = ([(0, 0), *((0, n) for n in (shape - array.shape)[1:])] for array in arrays)
            blank = -1 if arrays[0].dtype.kind == "i" else 0
            pairs = zip(arrays, gaps, strict=True)
            return np.concatenate([np.pad(part, gap, constant_values=blank) for part, gap in pairs])

        return cls(*map(join_arrays, zip(*parts, strict=True)))


@runtime_checkable
class HasActivations(Protocol):
    """A predictor that can return its activations."""

    def record_activations(self, xs: Array, ys: Array) -> Activations: ...


@contextmanager
def record_outputs(modules: Sequence[Any], index: int = 0) -> Iterator[list[Any]]:
    """Record each call's output of torch modules. Of a tuple, record the entry at `index`."""
    outputs: list[Any] = []

    def record_output(module: Any, arguments: Any, result: Any) -> None:
        outputs.append(result[index] if isinstance(result, tuple) else result)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(record_output))
        yield outputs


def stack_layers(tensors: Sequence[Any]) -> NDArray[np.float32]:
    """Stack one tensor for each layer, on the axis after the prompts."""
    return np.stack([tensor.float().cpu().numpy() for tensor in tensors], axis=1)
