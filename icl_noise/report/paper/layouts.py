"""How the paper arranges each figure of error against k."""

from dataclasses import dataclass
from typing import Literal

TITLES = {
    "fig1": "Figure 1. A clean-trained model under six noises",
    "fig2": "Figure 2. Training loss under Gaussian noise",
    "fig3": "Figure 3. Model size and noisy training",
    "fig4": "Figure 4. The model against the baselines",
    "fig5": "Figure 5. Outliers",
    "fig6": "Figure 6. Polynomials",
    "fig7": "Figure 7. Input dimension, with clean training",
    "fig8": "Figure 8. Input dimension, with noisy training",
    "table1": "Table 1. The largest sigma that meets each criterion",
}


@dataclass(frozen=True)
class Layout:
    """Each field that is a string names a setting, or `sigma_test`."""

    columns: str
    rows: str | None = None
    """Without it, panels wrap."""
    colour: str | None = None
    baselines: tuple[str, ...] | None = ()
    """Those drawn beside the floor; None for all."""
    one_range_for: Literal["figure", "rows", "columns"] = "figure"
    only_noisy: bool = False
    drawn_at: float | None = None
    """The `sigma_train` to draw, or failing that the nearest."""

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.rows, self.columns, self.colour) if key]

    @property
    def colours_baselines(self) -> bool:
        """Whether lines of different colours see different prompts."""
        return self.colour not in (None, "sigma_train")


LAYOUTS = {
    "fig1": Layout("test_noise", colour="sigma_test"),
    "fig3": Layout("sigma_test", rows="model", colour="sigma_train"),
    "fig4": Layout(
        "sigma_test", rows="test_noise", baselines=None, one_range_for="rows", only_noisy=True
    ),
    "fig5": Layout(
        "sigma_test",
        rows="test_noise_count",
        baselines=None,
        one_range_for="columns",
        only_noisy=True,
    ),
    "fig6": Layout(
        "sigma_test", rows="sigma_train", colour="task_degree", baselines=("least_squares", "knn")
    ),
    "fig7": Layout("sigma_test", colour="dim"),
    "fig8": Layout("sigma_test", colour="dim", drawn_at=0.6),
}
