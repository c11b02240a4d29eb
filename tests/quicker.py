"""On import, makes Hydra's compositions quicker. The tests make over a thousand of them."""

import copy
import gc
from functools import cache

import yaml

from icl_noise.config import loader, overrides
from icl_noise.package import CONF

_load, _yaml_loaders = yaml.load, {}
_built_in = loader.Loader()


@cache
def _parsed(text, loader_name):
    return _load(text, _yaml_loaders[loader_name])


def _load_once(stream, Loader):
    _yaml_loaders[Loader.__name__] = Loader  # OmegaConf makes its class anew for each file
    text = stream.read() if hasattr(stream, "read") else stream
    return copy.deepcopy(_parsed(text, Loader.__name__))


def _shared_loader(config_dir=None, primary_dir=CONF, new=loader.Loader):
    """No test edits the built-in files, so they are read once."""
    return _built_in if (config_dir, primary_dir) == (None, CONF) else new(config_dir, primary_dir)


yaml.load = _load_once
loader.Loader = overrides.Loader = _shared_loader
loader.compose_config("scale=smoke", "seed=1")
gc.freeze()
gc.set_threshold(50_000)
