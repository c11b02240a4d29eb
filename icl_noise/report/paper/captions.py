"""What made one of the paper's figures, and how that departs from the paper."""

from icl_noise.report.grid import Grid
from icl_noise.report.labels import text
from icl_noise.report.paper.layouts import TITLES
from icl_noise.store.experiments import AXES

_GARGS_RECIPE = {
    "recipe_read_in": "interleaved",
    "recipe_batch_size": 64,
    "recipe_lr": 1e-4,
    "recipe_betas": [0.9, 0.999],
    "recipe_muon_lr": None,
    "recipe_warmup": 0,
    "recipe_decay": 0,
    "recipe_clip": None,
    "recipe_init_std": 0.02,
    "recipe_position_std": 0.02,
    "recipe_normalise": False,
    "recipe_focus": None,
}
# A setting, the paper's value, and how to say ours.
_PAPER = (
    ("model", "standard", "the {} model, not standard"),
    ("dim", 20, "d = {}, not 20"),
    ("train_steps", 500_000, "{:,} steps, not 500,000"),
    ("train_precision", "float32", "training in {}"),
    ("conventions", "ours", "conventions={}"),
    ("noise", "gaussian", "{} training noise"),
)


def _fixed(grid: Grid) -> dict[str, object]:
    """The settings that the figure does not vary."""
    axes = AXES[grid.settings["experiment"]]
    return {key: value for key, value in grid.settings.items() if key not in axes}


def departures(grid: Grid) -> list[str]:
    s, fixed = grid.settings, _fixed(grid)
    name = s["experiment"]
    paper = {key: (value, words) for key, value, words in _PAPER}
    if name == "fig6":
        del paper["dim"]  # the paper gives none
    elif s["task"] != "linear":
        paper["task"] = ("linear", "the {} task")
    paper["sigma_train"] = (0, "sigma_train {:g}, not 0")
    found = [w.format(fixed[key]) for key, (v, w) in paper.items() if fixed.get(key, v) != v]
    if any(s.get(key) != value for key, value in _GARGS_RECIPE.items()):
        found.append(f"recipe={s['recipe']}, not Garg's as published")
    if grid.where(dim=grid.values("dim")[-1]).settings["curriculum"] != "fixed" and name != "fig6":
        found.append(f"curriculum={s['curriculum']}, not Garg's")
    if (demonstrations := s["eval_points"] - 1) != 100:
        found.append(f"{demonstrations} demonstrations, not 100")
    if s["eval_prompts"] < (prompts := 1_280 if name in ("fig3", "fig5") else 10_000):
        found.append(f"{s['eval_prompts']:,} prompts, not {prompts:,}")
    if (seeds := len(grid.values("seed"))) < 5:
        found.append(f"{seeds} seed{'s' * (seeds > 1)}, not 5")
    return found


def caption(grid: Grid, note: str = "") -> str:
    s, fixed = grid.settings, _fixed(grid)
    shown = {"task": "{}", "dim": "d = {}", "model": "model {}", "sigma_train": "sigma_train {}"}
    shown |= {"test_noise": "test noise {}", "eval_target": "scored against the {} label"}
    if s["experiment"] == "table1":
        del shown["eval_target"]
    words = [form.format(text(fixed[key])) for key, form in shown.items() if key in fixed]
    for key in ("noise", "test_noise"):
        # The count of outliers is an axis, and the table's columns name their own conventions.
        words += dict.fromkeys(
            f"{job.settings[key]} {option}"
            for job in grid.jobs
            for option in job.settings[f"{key}_options"].split(", ")
            if option and f"{key}_{option.split('=')[0]}" not in AXES[s["experiment"]]
            if s["experiment"] != "table1" or job.settings["conventions"] == "ours"
        )
    departs = "; ".join(departures(grid)) or "none"
    return (
        f"{TITLES[s['experiment']]}. Scale {s['scale']}: {', '.join(words)}; "
        f"{grid.provenance}. {note} Departures from the paper: {departs}."
    )
