"""How the paper arranges each figure of error against k."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from icl_noise.report.views import View

TITLES = {
    "fig1": "Figure 1. A clean-trained model under six noises",
    "fig2": "Figure 2. Training loss under Gaussian noise",
    "fig3": "Figure 3. Model size and noisy training",
    "fig4": "Figure 4. The model against the baselines",
    "fig5": "Figure 5. Outliers",
    "fig5_authors": "Figure 5b. Outliers, as the authors' code places and scores them",
    "fig6": "Figure 6. Polynomials",
    "fig6_wide": "Figure 6b. Polynomials of several inputs",
    "fig7": "Figure 7. Input dimension, with clean training",
    "fig8": "Figure 8. Input dimension, with noisy training",
    "table1": "Table 1. The largest sigma that meets each criterion",
}


@dataclass(frozen=True)
class Layout:
    view: View
    baselines: tuple[str, ...] | None = ()
    """Those drawn beside the floor; None for all."""
    only_noisy: bool = False
    drawn_at: float | None = None
    """The `sigma_train` to draw, or failing that the nearest."""
    clearer: Mapping[str, View] = field(default_factory=dict)
    """Views that come before the paper's own, by the suffix of their files."""


_OUTLIERS = Layout(View(col="sigma_test", row="test_noise.count", one_range_for="col"), None, True)
_BY_DEGREE = View(col="sigma_test", row="task.degree", hue="sigma_train", one_range_for="row")
_POLYNOMIALS = Layout(
    View(col="sigma_test", row="sigma_train", hue="task.degree"),
    ("least_squares", "knn"),
    clearer={"_by_degree": _BY_DEGREE},
)
LAYOUTS = {
    "fig1": Layout(View(col="test_noise", hue="sigma_test")),
    "fig3": Layout(View(col="sigma_test", row="model", hue="sigma_train")),
    "fig4": Layout(View(col="sigma_test", row="test_noise", one_range_for="row"), None, True),
    "fig5": _OUTLIERS,
    "fig5_authors": _OUTLIERS,
    "fig6": _POLYNOMIALS,
    "fig6_wide": _POLYNOMIALS,
    "fig7": Layout(View(col="sigma_test", hue="task.dim")),
    "fig8": Layout(View(col="sigma_test", hue="task.dim"), drawn_at=0.6),
}
