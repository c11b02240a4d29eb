"""What a figure says about the runs that it shows."""

from icl_noise.report.groups import Group
from icl_noise.report.labels import Settings, text
from icl_noise.report.shown import notes


def _with_options(settings: Settings, key: str) -> str:
    options = settings[f"{key}_options"]
    return f"{settings[key]} ({options})" if options else str(settings[key])


def training(group: Group, sweep_id: str) -> str:
    s = group.settings
    seeds = f"seed{'s' if len(group.seeds) > 1 else ''} {text(group.seeds)}"
    if "imported" in s:
        seeds = f"imported model {s['imported']}"
    return (
        f"Sweep {sweep_id}{f' ({group.label})' if group.label else ''}, scale {s['scale']}, "
        f"{seeds}. Task {_with_options(s, 'task')}, d = {s['dim']}; model {s['model']}, recipe "
        f"{s['recipe']}, {s['train_steps']:,} steps of {s['recipe_batch_size']} prompts; "
        f"training noise {_with_options(s, 'noise')}."
    )


def testing(group: Group, sweep_id: str) -> str:
    s = group.settings
    bands = "over seeds and prompts" if len(group.seeds) > 1 else "over prompts"
    said = "".join(f" {note}" for note in notes(group.jobs))
    return (
        f"{training(group, sweep_id)} Test noise {_with_options(s, 'test_noise')}; "
        f"{s['eval_prompts']:,} prompts, scored against the {s['eval_target']} label. "
        f"Bands are 90% intervals {bands}. Lines that leave a panel are beyond its range.{said}"
    )
