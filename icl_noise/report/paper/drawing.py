"""Drawing the paper's figures from their tables of numbers."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icl_noise.report import style
from icl_noise.report.labels import predictor_label, text
from icl_noise.report.paper.layouts import Layout
from icl_noise.store.columns import TRANSFORMER

_FLOOR = "ridge (best possible)"
_LOWEST = 1e-5
_NAMES = {
    "sigma_train": r"$\sigma_\mathrm{train}$ = ",
    "sigma_test": r"$\sigma_\mathrm{test}$ = ",
    "test_noise_count": "outliers: ",
    "task_degree": "degree ",
    "dim": "$d$ = ",
}


def _name(key: str, value: object) -> str:
    return _NAMES.get(key, "") + style.literal(text(value)).replace(
        "salt_pepper", "salt and pepper"
    )


def _values(rows: pd.DataFrame, key: str) -> list[Any]:
    found = rows[key].dropna().unique().tolist()
    return found if isinstance(found[0], str) else sorted(found)


def _draw_baseline(ax: Axes, rows: pd.DataFrame, colour: Any, banded: bool) -> None:
    first = rows.iloc[0]
    label = style.literal(predictor_label(first.predictor, first.predictor_options))
    look = style.baseline_style(first.predictor, first.predictor_options)
    label = _FLOOR if first.best_possible else label
    if colour is not None:
        # One black entry in the legend stands for this baseline in every colour.
        ax.plot([], [], label=label, **{**look, "color": "black"})
        label, look = "_", {**look, "color": colour, "linewidth": 0.9}
    elif label == "ridge":
        look = {**look, "color": "0.35", "linestyle": (0, (1, 2.2))}
    if banded:
        style.banded(ax, rows, "k", label, look)
    else:
        ax.plot(rows.k, rows.error, label=label, **look)


def _draw_panel(ax: Axes, rows: pd.DataFrame, layout: Layout, shades: list[Any]) -> None:
    looks = style.model_styles(len(shades))
    for i, shade in enumerate(shades):
        shaded = rows[rows[layout.colour] == shade] if layout.colour else rows
        model = shaded[shaded.predictor == TRANSFORMER]
        look = {**looks[i], "zorder": 3, "markevery": style.staggered(i, len(looks), len(model))}
        label = _name(layout.colour, shade) if layout.colour else TRANSFORMER
        style.banded(ax, model, "k", label, look)
    colours = {shade: look["color"] for shade, look in zip(shades, looks, strict=True)}
    baselines = rows[rows.predictor != TRANSFORMER]
    shading = [layout.colour] if layout.colour and layout.colours_baselines else []
    for line, same in baselines.groupby([*shading, "predictor", "predictor_options"]):
        _draw_baseline(ax, same, colours[line[0]] if shading else None, banded=not shading)


def _range(rows: pd.DataFrame) -> tuple[float, float]:
    """Room for the models and for where each line ends, but not for spikes or exact solutions."""
    models = rows.error[rows.predictor == TRANSFORMER]
    ends = rows.error[(rows.k == rows.k.max()) & (rows.sigma_test > 0)]
    low = max(_LOWEST, min(models.min(), *ends, 0.2) / 2)
    crowded = (rows.predictor == "least_squares").any()
    return low, max(1.0, models.max(), *ends) * (5 if crowded else 1.4)


def _panels(rows: pd.DataFrame, layout: Layout) -> Iterator[dict[str, Any]]:
    keys = [key for key in (layout.rows, layout.columns) if key]
    for values in product(*(_values(rows, key) for key in keys)):
        yield dict(zip(keys, values, strict=True))


def _matching(rows: pd.DataFrame, wanted: dict[str, Any]) -> pd.DataFrame:
    return rows[(rows[list(wanted)] == pd.Series(wanted, dtype=object)).all(axis=1)]


def error_by_k(
    rows: pd.DataFrame, layout: Layout, caption: str, medians: bool, excess: bool = False
) -> Figure:
    panels = list(_panels(rows, layout))
    columns = len(_values(rows, layout.columns)) if layout.rows else None
    figure, axes = style.panels(len(panels), columns)
    shades = _values(rows, layout.colour) if layout.colour else [None]
    shared = {"figure": None, "rows": layout.rows, "columns": layout.columns}[layout.one_range_for]
    for i, (ax, panel) in enumerate(zip(axes, panels, strict=True)):
        _draw_panel(ax, _matching(rows, panel), layout, shades)
        ax.set_title(", ".join(_name(key, value) for key, value in panel.items()))
        style.k_axis(ax, rows.k.max())
        if columns is None or i >= len(panels) - columns:
            ax.set_xlabel("demonstrations $k$")
        alike = rows[rows[shared] == panel[shared]] if shared else rows
        if excess:
            style.excess_axis(ax, style.excess_label(medians), rows[rows.predictor == TRANSFORMER])
        else:
            style.log_errors([ax], style.error_label(medians), *_range(alike))
    return style.finish(figure, caption)


def loss_by_step(rows: pd.DataFrame, caption: str) -> Figure:
    figure, (whole, late) = style.panels(2)
    by_sigma = rows.groupby("sigma_train")
    looks = style.model_styles(len(by_sigma))
    last, growing = rows.step.max(), rows.step[rows.dims < rows.dims.max()]
    for ax, start in ((whole, 0), (late, last / 2)):
        for i, (sigma, line) in enumerate(by_sigma):
            line = line[line.step >= start]
            look = {**looks[i], "markevery": style.staggered(i, len(looks), len(line)), "lw": 1}
            style.banded(ax, line, "step", _name("sigma_train", sigma), look)
            ax.plot(
                line.step, line.floor, **{**style.baseline_style("ridge"), "color": look["color"]}
            )
        ax.set(xlabel="step", xlim=(start, last))
    if rows.floor.notna().any():
        late.plot([], [], label=_FLOOR, **style.baseline_style("ridge"))
    if len(growing):
        whole.axvspan(0, growing.max(), color="0.94", zorder=0, label="curriculum growing")
    whole.set(title="all steps", ylabel=r"training loss / $E[f(x)^2]$")
    late.set_title("the second half")
    return style.finish(figure, caption)
