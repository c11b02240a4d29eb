"""What a model computes on its way to a prediction."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.streams import Array


class Inside(NamedTuple):
    """Each array has a row a prompt. Past a prompt's last token it holds zeros, or -1."""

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
    def joined(cls, parts: Sequence["Inside"]) -> "Inside":
        def join(arrays: Sequence[Any]) -> Any:
            if arrays[0] is None:
                return None
            shape = np.max([array.shape for array in arrays], axis=0)
            gaps = ([(0, 0), *((0, n) for n in (shape - array.shape)[1:])] for array in arrays)
            blank = -1 if arrays[0].dtype.kind == "i" else 0
            pairs = zip(arrays, gaps, strict=True)
            return np.concatenate([np.pad(part, gap, constant_values=blank) for part, gap in pairs])

        return cls(*map(join, zip(*parts, strict=True)))


@runtime_checkable
class Open(Protocol):
    """A predictor that can be looked into."""

    def inside(self, xs: Array, ys: Array) -> Inside: ...


@contextmanager
def watching(modules: Sequence[Any], place: int = 0) -> Iterator[list[Any]]:
    """Collects what torch modules return, call by call: of a tuple, the entry at `place`."""
    seen: list[Any] = []

    def note(module: Any, arguments: Any, result: Any) -> None:
        seen.append(result[place] if isinstance(result, tuple) else result)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(note))
        yield seen


def stacked(tensors: Sequence[Any]) -> NDArray[np.float32]:
    """One for each layer, on the axis after the prompts."""
    return np.stack([tensor.float().cpu().numpy() for tensor in tensors], axis=1)
