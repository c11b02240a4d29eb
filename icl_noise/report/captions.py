"""The one builder of captions: what made a figure or a table."""

from collections.abc import Iterator

from icl_noise.report.grid import Grid
from icl_noise.report.labels import with_options
from icl_noise.specs.settings import text
from icl_noise.store.files import read_json

# Each is said if all the jobs agree on it.
_PHRASES = {
    "task": "{}",
    "task.dim": "d = {}",
    "model": "model {}",
    "train.init_from": "fine-tuned from {}",
    "train.steps": "{:,} steps",
    "recipe": "recipe {}",
    "noise": "training noise {}",
    "sigma_train": "sigma_train {:g}",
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


def _settings(grid: Grid) -> Iterator[str]:
    for key, phrase in _PHRASES.items():
        values = {job.settings.get(key) for job in grid.jobs}
        if key == "noise" and grid.values("sigma_train") == [0]:
            continue
        if f"{key}_options" in grid.settings:
            for name, options in _named(grid, key):
                if options or len(values) == 1:
                    yield phrase.format(with_options(name, options))
        elif len(values) == 1 and None not in values:
            yield phrase.format(*values)


def _origin(grid: Grid) -> str:
    if all("imported" in job.settings for job in grid.jobs):
        return f"imported model {text(grid.values('imported'))}"
    made = (read_json(grid.source.store.run(job.run_id).done) for job in grid.jobs)
    names = {f"CPU ({one['cpu']})" if one["device"] == "cpu" else one["device"] for one in made}
    seeds = grid.values("seed")
    return f"seed{'s' * (len(seeds) > 1)} {text(seeds)}; trained on {' and '.join(sorted(names))}"


def caption(grid: Grid, title: str, *notes: str) -> str:
    facts = f"{', '.join(_settings(grid))}, {_origin(grid)}; sweep {grid.sweep_name}"
    return " ".join([f"{title}. Scale {text(grid.values('scale'))}: {facts}.", *notes])
