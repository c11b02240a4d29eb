"""`icl-dashboard`: a W&B workspace for what the jobs log."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from icl_noise.package import __version__
from icl_noise.sweep.wandb_metrics import MODEL, name_section

_SIGMAS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_COLUMNS = ("model", "task", "dim", "noise", "sigma_train", "test_noise", "seed", "scale", "sweep")


def build_workspace(entity: str, project: str, sigmas: Sequence[float] = _SIGMAS) -> Any:
    """Build the workspace, without the network. A line is the mean of a group of visible runs."""
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports.v2 import interface as reports

    def plot(title: str, x: str, y: str, by: str, log: bool = True) -> Any:
        return reports.LinePlot(
            title=title,
            x=x,
            y=[y],
            log_y=log,
            groupby=reports.Config(by),
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
        )

    def plot_each(measure: str, y: str, by: str, x: str = "k", log: bool = True) -> list[Any]:
        return [
            plot(f"sigma_test {s:g}", x, f"{name_section(s, measure)}/{y}", by, log) for s in sigmas
        ]

    panels = {
        "Training": [plot("Training loss by sigma_train", "step", "train/error", "sigma_train")],
        "Error against k, by test noise": plot_each("error", MODEL, "test_noise"),
        "Error against sigma_test": [
            plot("Error at the last k, by model", "sigma_test", f"last_k/{MODEL}", "model")
        ],
    }
    # Folded, since only some jobs log them. An excess or a move can be negative.
    folded = {
        "Excess over the floor": plot_each("excess", MODEL, "test_noise", log=False),
        "Median error, under heavy tails": plot_each("median_error", MODEL, "noise"),
        "Shrinkage: the closest ridge penalty": plot_each("shrinkage", "penalty", "sigma_train"),
        "Influence of one label": plot_each("influence", "move", "noise", x="push", log=False),
    }
    columns = [*(f"config:{key}.value" for key in _COLUMNS), "summary:error_mean"]
    # An interrupted job leaves a failed or crashed run, and its repeat logs everything again.
    filters = "State in ['finished', 'running']"
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Robustness to noisy labels",
        sections=[
            workspaces.Section(name, plots, is_open=name in panels)
            for name, plots in (panels | folded).items()
        ],
        runset_settings=workspaces.RunsetSettings(filters=filters, pinned_columns=columns),
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("icl-dashboard", description="Save a W&B workspace.")
    parser.add_argument("--entity", help="default: your own")
    parser.add_argument("--project", default=os.environ.get("WANDB_PROJECT", "icl-noise"))
    parser.add_argument("--sigma-test", type=float, nargs="+", default=_SIGMAS, metavar="SIGMA")
    parser.add_argument("--version", action="version", version=f"icl-noise {__version__}")
    args = parser.parse_args(argv)
    if not find_spec("wandb_workspaces"):
        sys.exit("error: this needs the dashboard extra: pip install wandb-workspaces")
    import wandb

    if not wandb.login(prompt=False, verify=False):
        sys.exit("error: a dashboard is saved to your W&B account: run `wandb login` first")
    try:
        entity = args.entity or wandb.Api().default_entity
        print(build_workspace(str(entity), args.project, args.sigma_test).save().url)
    except Exception as error:
        sys.exit(f"error: W&B did not take the dashboard: {error}")
