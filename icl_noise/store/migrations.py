"""Reading formats 1 and 2. No other file knows of them, and nothing here writes.

A store may hold records of several formats, so each function takes one record as it is on disk
and gives it as this release would have written it. A record without a version is from 0.1.0.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from icl_noise.errors import UserError
from icl_noise.models import ModelSize
from icl_noise.package import CONF
from icl_noise.store.files import read_json
from icl_noise.values import digest

Record = dict[str, Any]

VERSION = "icl_noise_version"
"""The key of a record, and the column of results, that names the release which wrote it."""
_PACKED = "linear20-20x2x64_mlp1-clean-pretrained-afbe866781af"
_PAPER_EXPERIMENTS = re.compile(r"fig[1-8]|fig5_authors|fig6_wide|table1")


def _rename_model(labels: Record, run_id: str | None, size: Record | None) -> None:
    """Update a model's name: `pretrained` now names another, and a size may have got a name."""
    if run_id == _PACKED:
        labels["model"] = "pretrained_packed"
    elif size and (known := ModelSize(**size)).name == labels["model"]:
        labels["model"] = known.label


def read_fingerprints(record: Record) -> dict[str, str]:
    """Return a record's fingerprints, less the earliest kind, which left out what a class calls."""
    return {path: hashed for path, hashed in record.get("code", {}).items() if ":" in hashed}


def _find_task_labels(task: Record, run: Path) -> Record:
    """Find the name and options of a model's task, which format 1 kept in its cells alone."""
    for path in run.glob("cells/[!.]*.json"):
        with suppress(UserError):
            if (cell := read_json(path))["spec"]["task"] == task:
                return {key: cell["columns"][key] for key in ("task", "task_options")}
    options = (f"{key}={value}" for key, value in task.items() if key not in ("_target_", "dim"))
    return {"task": run.name.split(f"{task['dim']}-")[0], "task_options": ", ".join(options)}


def migrate_subject(record: Record, folder: Path) -> Record:
    """Migrate a model's or a baseline's spec.json."""
    if VERSION not in record and "recipe" in (spec := record["spec"]):
        names = record["columns"] = {"inputs": "standard", "inputs_options": ""} | record["columns"]
        _rename_model(names, folder.name, spec["model"])
        if "task" not in names:
            names |= _find_task_labels(spec["task"], folder)
    return record


@lru_cache(1)
def _read_median_cell_ids(sweeps: Path, modified: int) -> set[str]:
    cell_ids = set()
    for path in sweeps.glob("[!.]*.json"):
        with suppress(UserError):
            for job in read_json(path)["jobs"]:
                cell_ids |= set(job.get("median_cell_ids", ()))
    return cell_ids


def migrate_cell(record: Record, root: Path) -> Record:
    """Migrate a cell. Format 1 said in its sweeps alone which noises have infinite variance."""
    if VERSION in record:
        return record
    names = {"test_inputs": "standard", "test_inputs_options": ""} | record["columns"]
    if "infinite_variance" not in names:
        sweeps = root / "sweeps"
        heavy = _read_median_cell_ids(sweeps, sweeps.stat().st_mtime_ns) if sweeps.exists() else ()
        names["infinite_variance"] = names["cell_id"] in heavy
    return record | {"columns": names, "code": read_fingerprints(record), VERSION: "0.1.0"}


def _add_dots(key: str) -> str:
    if key.endswith("_options"):
        return key
    sections = "task|test_noise|model|curriculum|recipe|train|eval"
    dotted = re.sub(rf"^({sections})_", r"\1.", key).replace("recipe.muon_", "recipe.muon.")
    return "task.dim" if key == "dim" else dotted


def _migrate_format_1_jobs(jobs: list[Record]) -> None:
    """Give keys their dots, and number as a `variant` the jobs that format 1 cannot tell apart."""
    variants: dict[str, list[Any]] = defaultdict(list)
    for job in jobs:
        job["settings"] = {_add_dots(key): value for key, value in job["settings"].items()}
        alike = variants[digest(job["settings"])]
        if (results := [job["run_id"], job["cell_ids"], job.get("threshold_ids")]) not in alike:
            alike.append(results)
        job["settings"]["variant"] = alike.index(results) + 1
    if all(len(alike) == 1 for alike in variants.values()):
        for job in jobs:
            del job["settings"]["variant"]


def _read_title_and_figures(experiment: str) -> Record:
    path = CONF / "experiment" / f"{experiment}.yaml"
    values = yaml.safe_load(path.read_bytes()) if path.is_file() else {}
    return {key: values[key] for key in ("title", "figures") if values.get(key)}


def migrate_sweep(record: Record) -> Record:
    """Migrate a sweep, whose figures were code, chosen by `study` or by the paper's own names."""
    if record.pop(VERSION, None):
        return record
    jobs = record["jobs"]
    if "dim" in jobs[0]["settings"]:
        _migrate_format_1_jobs(jobs)
    study, experiment = (jobs[0]["settings"].get(key) for key in ("study", "experiment"))
    if study or _PAPER_EXPERIMENTS.fullmatch(experiment or ""):
        record |= _read_title_and_figures(study or experiment)
    for job in jobs:
        settings = job["settings"]
        sizes = (key for key in ModelSize.model_fields if f"model.{key}" in settings)
        _rename_model(settings, job["run_id"], {key: settings[f"model.{key}"] for key in sizes})
        if baselines := job.pop("unprobed_ids", ()):
            job["unprobed"] = [(name, probe) for name in baselines for probe in job["probe_ids"]]
    return record
