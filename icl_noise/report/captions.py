"""The one builder of captions: what made a figure or a table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from icl_noise.report.grid import Grid
from icl_noise.report.labels import with_options
from icl_noise.specs.settings import describe, distinguishing, text
from icl_noise.store.files import read_json

# Each is said if all the jobs agree on it.
_PHRASES = {
    "task": "{}",
    "task.dim": "d = {}",
    "architecture": "architecture {}",
    "model": "model {}",
    "model.revision": "revision {:.12}",
    "model.template": "template {!r}",
    "train.init_from": "fine-tuned from {}",
    "train.steps": "{:,} steps",
    "recipe": "recipe {}",
    "recipe.read_in": "{} tokens",
    "noise": "training noise {}",
    "sigma_train": "sigma_train {:g}",
    "inputs": "training inputs {}",
    "test_task": "test task {}",
    "test_inputs": "test inputs {}",
    "test_noise": "test noise {}",
    "eval.target": "scored against the {} label",
    "eval.prompts": "{:,} prompts",
}


def _named(grid: Grid, key: str) -> Iterator[tuple[str, str]]:
    """Each task or noise, and the options that all its jobs share."""
    for name in grid.values(key):
        first, *rest = (
            one.split(", ") for one in grid.where(**{key: name}).values(f"{key}_options")
        )
        yield name, ", ".join(option for option in first if all(option in one for one in rest))


def _goes_without_saying(grid: Grid, key: str) -> bool:
    every = [job.settings for job in grid.jobs]
    if key == "noise":
        return grid.values("sigma_train") == [0]
    if key == "test_task":
        return all(s.get(key + o) == s["task" + o] for s in every for o in ("", "_options"))
    if key in ("train.steps", "recipe", "sigma_train"):
        return not any(s["train.steps"] for s in every)
    usual = {"inputs": "standard", "test_inputs": "standard", "architecture": "gpt2"}
    return key in usual and all(s.get(key) in (usual[key], "none") for s in every)


def _settings(grid: Grid) -> Iterator[str]:
    for key, phrase in _PHRASES.items():
        values = {job.settings.get(key) for job in grid.jobs}
        if _goes_without_saying(grid, key):
            continue
        if f"{key}_options" in grid.settings:
            for name, options in _named(grid, key):
                if options or len(values) == 1:
                    one_of_many = "such as " * (len(values) > 1 and key != "task")
                    yield phrase.format(one_of_many + with_options(name, options))
        elif len(values) == 1 and None not in values:
            yield phrase.format(*values)


def _hardware(done: Mapping[str, Any]) -> str:
    return f"CPU ({done['cpu']})" if done["device"] == "cpu" else str(done["device"])


def costs(grid: Grid) -> list[str]:
    """Where networks of several shapes are compared: each one's parameters and time a step."""
    shape = ("architecture", "model", "recipe.read_in")
    jobs = [job for job in grid.at_the_end().jobs if job.settings["train.steps"]]
    rows = [{k: v for k, v in job.settings.items() if k.startswith(shape)} for job in jobs]
    if not (keys := distinguishing(rows)):
        return []
    made: dict[str, list[Any]] = defaultdict(list)
    for job in jobs:
        if "step_seconds" in (done := read_json(job.model(grid.source.store).done)):
            made[describe(job.settings, keys)].append(done)
    fastest = {name: min(own, key=lambda done: done["step_seconds"]) for name, own in made.items()}
    machines = {
        name: f"{_hardware(one)}, threads={one['threads']}" for name, one in fastest.items()
    }
    one_machine = set(machines.values()) if len(set(machines.values())) == 1 else set()
    each = "; ".join(
        f"{name}: {one['parameters']:,}, {1000 * one['step_seconds']:.0f} ms"
        + ("" if one_machine else f" on {machines[name]}")
        for name, one in fastest.items()
    )
    where = "".join(f" on {machine}" for machine in one_machine)
    return [f"Parameters, and a training step at its fastest{where}: {each}."] if each else []


def _origin(grid: Grid) -> str:
    if all("imported" in job.settings for job in grid.jobs):
        return f"imported model {text(grid.values('imported'))}"
    if not (trained := [job for job in grid.jobs if job.settings["train.steps"]]):
        return "nothing trained"
    made = (read_json(job.model(grid.source.store).done) for job in trained)
    names, seeds = set(map(_hardware, made)), sorted({job.settings["seed"] for job in trained})
    return f"seed{'s' * (len(seeds) > 1)} {text(seeds)}; trained on {' and '.join(sorted(names))}"


def caption(grid: Grid, title: str, *notes: str) -> str:
    facts = f"{', '.join(_settings(grid))}, {_origin(grid)}; sweep {grid.sweep_name}"
    told = (j.settings["task"] for j in grid.jobs if j.settings.get("recipe.read_out") == "weights")
    if tasks := ", ".join(dict.fromkeys(told)):
        notes = (f"With recipe.read_out=weights on {tasks}.", *notes)
    return " ".join([f"{title}. Scale {text(grid.values('scale'))}: {facts}.", *notes])
