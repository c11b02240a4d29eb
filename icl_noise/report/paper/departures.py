"""How the jobs behind one of the paper's figures depart from the paper."""

from icl_noise.report.captions import caption
from icl_noise.report.grid import Grid
from icl_noise.report.paper.layouts import TITLES
from icl_noise.store.experiments import AXES

_GARGS_RECIPE = {
    "recipe.read_in": "interleaved",
    "recipe.batch_size": 64,
    "recipe.lr": 1e-4,
    "recipe.betas": [0.9, 0.999],
    "recipe.muon.lr": None,
    "recipe.warmup": 0,
    "recipe.decay": 0,
    "recipe.clip": None,
    "recipe.init_std": 0.02,
    "recipe.position_std": 0.02,
    "recipe.normalise": False,
    "recipe.focus": None,
    "recipe.stretch": None,
}
# A setting, the paper's value, and how to say ours.
_PAPER = (
    ("model", "standard", "the {} model, not standard"),
    ("task.dim", 20, "d = {}, not 20"),
    ("train.steps", 500_000, "{:,} steps, not 500,000"),
    ("train.precision", "float32", "training in {}"),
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
    if on_polynomials := name.startswith("fig6"):
        del paper["task.dim"]  # the paper gives none
    elif s["task"] != "linear":
        paper["task"] = ("linear", "the {} task")
    paper["sigma_train"] = (0, "sigma_train {:g}, not 0")
    found = [w.format(fixed[key]) for key, (v, w) in paper.items() if fixed.get(key, v) != v]
    plain = s.get("recipe.target", "label") == "label" and not s.get("train.init_from")
    if not plain or any(s.get(key) != value for key, value in _GARGS_RECIPE.items()):
        found.append(f"recipe={s['recipe']}, not Garg's as published")
    widest = grid.where(**{"task.dim": grid.values("task.dim")[-1]})
    if widest.settings["curriculum"] != "fixed" and not on_polynomials:
        found.append(f"curriculum={s['curriculum']}, not Garg's")
    if (demonstrations := s["eval.points"] - 1) != 100:
        found.append(f"{demonstrations} demonstrations, not 100")
    if s["eval.prompts"] < (prompts := 1_280 if name.startswith(("fig3", "fig5")) else 10_000):
        found.append(f"{s['eval.prompts']:,} prompts, not {prompts:,}")
    if (seeds := len(grid.values("seed"))) < 5:
        found.append(f"{seeds} seed{'s' * (seeds > 1)}, not 5")
    return found


def paper_caption(grid: Grid, *notes: str) -> str:
    departs = f"Departures from the paper: {'; '.join(departures(grid)) or 'none'}."
    return caption(grid, TITLES[grid.settings["experiment"]], *notes, departs)
