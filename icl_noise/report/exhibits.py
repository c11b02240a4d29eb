"""The parts of the report, each saved with the numbers that it shows."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.report import style
from icl_noise.store.files import write_text


class Exhibit(NamedTuple):
    """A figure as PNG bytes, or a table."""

    body: bytes | pd.DataFrame
    caption: str


def write_numbers(stem: Path, rows: pd.DataFrame) -> None:
    write_text(stem.with_suffix(".csv"), rows.to_csv(index=False, lineterminator="\n"))


def save_figure(figure: Figure, rows: pd.DataFrame, caption: str, stem: Path) -> Exhibit:
    style.save(figure, stem)
    write_numbers(stem, rows)
    return Exhibit(stem.with_suffix(".png").read_bytes(), caption)
