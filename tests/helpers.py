import subprocess
import sys
from functools import cache
from pathlib import Path

import torch
from omegaconf import OmegaConf

from icl_noise.config.command import Command
from icl_noise.config.composer import get_built_in_composer
from icl_noise.data import Gaussian, Linear, Noise
from icl_noise.specs import EvalSpec
from icl_noise.store.layout import Store
from icl_noise.sweep.compose import compose_grids, compose_job
from icl_noise.sweep.worker import run_job

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "outputs" / "reference"
NOISES = sorted({path.stem for path in (ROOT / "conf" / "noise").iterdir()} - {"none"})
TRAIN = [sys.executable, str(ROOT / "launch" / "train.py")]
CPU = torch.device("cpu")
QUIET = ("scale=smoke", "wandb.mode=disabled", "runtime.device=cpu", "runtime.threads=1")
# A job that takes a fraction of a second.
SPECK = (
    "task.dim=2",
    "model.layers=1",
    "model.width=16",
    "recipe.batch_size=4",
    "sigma_test=[0,0.5]",
    "baseline=[zero]",
)


@cache
def job(*overrides):
    return compose_job("scale=smoke", "runtime.device=cpu", *overrides)


def noise_named(name):
    """As its config file gives it, without Hydra's slow composition."""
    config = OmegaConf.load(ROOT / "conf/noise" / f"{name}.yaml")
    return Noise.model_validate(OmegaConf.to_container(config, resolve=True))


def run(root, *overrides, on_history=lambda history: None):
    """Run one job in this process, without W&B."""
    one, store = job(*overrides), Store.create(root)
    run_job(one, store, on_history)
    return store.run(one.train.id)


def grid(*words):
    typed = Command.parse([str(word) for word in words])
    (one,) = compose_grids(typed, None if typed.config_dir else get_built_in_composer())
    return one


def sweep(root, *words):
    """Run a grid in this process, without W&B, and store its record as `icl-train` does."""
    composed, store = grid("-m", *QUIET, *words, f"store='{root}'"), Store.create(root)
    record = composed.record
    record.save(store)
    for one in composed.jobs:
        run_job(one, store, lambda history: None)
    return record


def drawn_lines(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def cell(sigma=0.0, **changes):
    fields = {"task": Linear(dim=5), "noise": Gaussian(), "points": 11, "prompts": 64}
    return EvalSpec(**{**fields, "sigma": sigma, "seed": 0, "target": "clean", **changes})


def command(*arguments, program=TRAIN, timeout=300, **options):
    return subprocess.run(
        [*program, *arguments],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=timeout,
        **options,
    )


def stamps(root, *patterns):
    """When each matching file was written."""
    return {path: path.stat().st_mtime_ns for p in patterns for path in root.glob(p)}
