"""The named grids, and the settings that each one's figure tells apart."""

from collections.abc import Sequence

from icl_noise.specs.settings import Settings, distinguishing

AXES = {
    "fig1": ("test_noise",),
    "fig2": ("sigma_train",),
    "fig3": ("model", "sigma_train"),
    "fig4": ("test_noise",),
    "fig5": ("test_noise.count",),
    "fig5_authors": ("test_noise.count",),
    "fig6": ("sigma_train", "task.degree"),
    "fig6_wide": ("sigma_train", "task.degree"),
    "fig7": ("task.dim",),
    "fig8": ("sigma_train", "task.dim"),
    "table1": ("conventions", "test_noise"),
}
"""The paper's. Beside these a grid's jobs differ by seed alone. Each has its own `sigma_test`s."""

TRAINING_NOISE = ("noise", "noise_options", "sigma_train")
STUDIES = {
    "transfer": (*TRAINING_NOISE, "test_noise", "test_noise_options"),
    "shrinkage": TRAINING_NOISE,
    "influence": TRAINING_NOISE,
    "mixture_control": (*TRAINING_NOISE, "test_noise"),
    "tasks": ("task", "sigma_train"),
    "shift": ("sigma_train", "test_task", "test_inputs"),
    "position": (*TRAINING_NOISE, "architecture", "model", "recipe.read_in"),
    "worst_case": ("sigma_train", "test_noise.against"),
    "architectures": ("architecture", "test_noise"),
    "language_models": ("task", "model"),
    "finetuning": ("sigma_train",),
    "convergence": ("test_noise",),
    "attention": (*TRAINING_NOISE, "architecture", "model", "recipe.read_in"),
    "fig3_finetuned": ("sigma_train",),
    "fig3_authors": ("sigma_train",),
    "mixed_noise": ("sigma_train",),
}
"""Ours. Their files set the key `study`, since a user's own experiment may have such a name."""
ALONG_THE_WAY = ("finetuning", "convergence")
"""The studies whose figures have the step as an axis."""


def exhibit_of(settings: Settings) -> str | None:
    """The figure or table of the report that a job is for, if any."""
    experiment = settings.get("experiment")
    return settings.get("study") or (experiment if experiment in AXES else None)


def why_not_one_figure(jobs: Sequence[Settings]) -> str | None:
    """A figure of the report has room for its own axes and for seeds, and for no others."""
    if (name := exhibit_of(jobs[0])) is None:
        return None
    axes = (*(AXES | STUDIES)[name], "seed")
    if absent := [a for a in axes if name in AXES and any(a not in job for job in jobs)]:
        return f"experiment={name}: its figure needs {absent[0]}, which these jobs lack"
    ordered = [{axis: job.get(axis) for axis in axes} | dict(job) for job in jobs]
    if extra := ", ".join(key for key in distinguishing(ordered) if key not in axes):
        advice = "run it once for each"
        return f"experiment={name}: its figure cannot show several values of {extra}; {advice}"
    return None
