"""On import, makes Hydra's compositions quicker. The tests make over a thousand of them."""

import copy
import gc
from functools import cache

import omegaconf.base
import yaml
from hydra._internal import defaults_list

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
    try:
        return copy.deepcopy(_parsed(text, Loader.__name__))
    except yaml.YAMLError:  # again from the file, so that the error names it
        return _load(stream if stream is text else (stream.seek(0) or stream), Loader)


def _shared_loader(config_dir=None, primary_dir=CONF, new=loader.Loader):
    """No test edits the built-in files, so they are read once."""
    return _built_in if (config_dir, primary_dir) == (None, CONF) else new(config_dir, primary_dir)


def _choices_if_needed(given, defaults, self_added, make=defaults_list._create_interpolation_map):
    """Hydra builds them for every file, in a third of its time, and few files refer to them."""
    needed = any(default.is_interpolation() for default in defaults)
    return make(given, defaults, self_added) if needed else None


defaults_list._create_interpolation_map = _choices_if_needed
omegaconf.base.parse = cache(omegaconf.base.parse)
omegaconf._utils.parse = omegaconf.base.parse
yaml.load = _load_once
loader.Loader = overrides.Loader = _shared_loader
loader.compose_config("scale=smoke", "seed=1")
gc.freeze()
gc.set_threshold(50_000)
