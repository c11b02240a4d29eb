"""How far each predictor's error is above the floor, which is that of the posterior mean."""

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.store.batches import BatchReader, batch_sizes

COLUMNS = ("floor", "floor_error", "excess", "excess_low", "excess_high", "median_excess")
TOLERANCE = 0.02
"""The share of a floor that may be due to sampling."""


def _half_width(differences: Array, prompts: int) -> Array:
    """Half of Student's 90% interval for a mean difference, from its means over batches."""
    from scipy.special import stdtrit

    sizes = batch_sizes(prompts)
    spread = sizes @ (differences - sizes @ differences / prompts) ** 2 / (len(sizes) - 1)
    return np.asarray(stdtrit(len(sizes) - 1, 0.95) * np.sqrt(spread / prompts))


def with_excess(table: pd.DataFrame) -> pd.DataFrame:
    """`table` has a row a `folder`, cell and k. Only the posterior mean has an `own_error`.

    Of several, the floor is the one of the latest version with the least error of its own.
    """
    keys = ["cell_id", "k"]
    floors = table[table.own_error <= TOLERANCE * table.error]
    ages = {folder: -folder.read_spec()["spec"]["version"] for folder in set(floors.folder)}
    floors = floors.assign(age=floors.folder.map(ages)).sort_values(["age", "own_error"])
    floor = table[keys].merge(floors.drop_duplicates(keys), on=keys, how="left")
    read, half = BatchReader(), np.full(len(table), np.nan)
    pairs = table.assign(lowest=floor.folder).dropna(subset="lowest")
    for _, rows in pairs.groupby(["folder", "lowest", "cell_id"], sort=False):
        first = rows.iloc[0]
        mine, lowest = (read(first[key], first.cell_id)[:, rows.k] for key in ("folder", "lowest"))
        half[rows.index] = _half_width(mine.astype(np.float64) - lowest, first.prompts)
    excess = table.error - floor.error
    medians = table["median"] - floor["median"]
    values = (floor.error, floor.own_error, excess, excess - half, excess + half, medians)
    return table.assign(**dict(zip(COLUMNS, values, strict=True)))
