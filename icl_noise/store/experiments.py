"""The named grids, and the settings that each one's figure tells apart."""

from collections.abc import Mapping
from typing import Any

AXES = {
    "fig1": ("test_noise",),
    "fig2": ("sigma_train",),
    "fig3": ("model", "sigma_train"),
    "fig4": ("test_noise",),
    "fig5": ("test_noise_count",),
    "fig6": ("sigma_train", "task_degree"),
    "fig7": ("dim",),
    "fig8": ("sigma_train", "dim"),
    "table1": ("conventions", "test_noise"),
}
"""The paper's. Beside these a grid's jobs differ by seed alone. Each has its own `sigma_test`s."""

TRAINING_NOISE = ("noise", "noise_options", "sigma_train")
STUDIES = {
    "transfer": (*TRAINING_NOISE, "test_noise", "test_noise_options"),
    "shrinkage": TRAINING_NOISE,
    "influence": TRAINING_NOISE,
}
"""Ours. Their files set the key `study`, since a user's own experiment may have such a name."""


def exhibit_of(settings: Mapping[str, Any]) -> str | None:
    experiment = settings.get("experiment")
    return settings.get("study") or (experiment if experiment in AXES else None)
