"""A stand-in for an MPS device: the values stay on the CPU, and what MPS refuses is refused."""

import torch
from torch.overrides import TorchFunctionMode

MPS = torch.device("mps")
_WAITS = {"item", "tolist", "cpu", "nonzero", "equal", "__bool__", "__float__", "__int__"}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "__getitem__"}


def _tensors(values):
    """Torch's own `tree_leaves` would take most of these tests' time."""
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors(value)


def _is_there(tensor):
    return getattr(tensor.untyped_storage(), "is_there", False)


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "mps"))


class StandIn(TorchFunctionMode):
    """A tensor is on the device if its storage is marked so."""

    def __init__(self):
        super().__init__()
        self.waits, self.operations = [], 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "_parse_to":
            return func(*args, **kwargs)
        tensors = list(_tensors([*args, *kwargs.values()]))
        was_there = is_there = any(map(_is_there, tensors))
        if was_there and name == "__get__":
            faked = {"device": MPS, "is_cpu": False, "is_mps": True}
            if func.__self__.__name__ in faked:
                return faked[func.__self__.__name__]
        if was_there and name in ("numpy", "__array__"):
            raise TypeError("can't convert mps tensor to numpy")
        if (
            was_there
            and name not in _MAY_MIX
            and any(t.dim() and not _is_there(t) for t in tensors)
        ):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        asked = "cpu" if name == "cpu" else kwargs.get("device")
        if name == "to" and len(args) > 1 and _is_device(args[1]):
            asked, args = args[1], (args[0], "cpu", *args[2:])
        elif _is_device(asked) and name != "cpu":
            kwargs["device"] = "cpu"
        result = func(*args, **kwargs)
        if _is_device(asked):
            is_there = torch.device(asked).type == "mps"
            if is_there != was_there:
                result = result.clone()
        if name in ("copy_", "__set__"):
            return result
        self.operations += is_there
        self.waits += [name] * (was_there and name in _WAITS)
        if is_there:
            for tensor in _tensors([result]):
                if tensor.dtype == torch.float64:
                    raise TypeError("MPS has no float64")
                tensor.untyped_storage().is_there = True
        return result
