"""Run the chosen tables, each with its own baseline and reference step, and write them."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks import (
    agreement,
    converged,
    converged_agreement,
    evaluation,
    page,
    recipe,
    robust,
    training,
)
from benchmarks.common import SEEDS, Row

DOCS = Path(__file__).parents[1] / "docs"
TABLES: dict[str, list[Callable[[], Iterator[Row]]]] = {
    "race": [training.race],
    "small": [training.small],
    "deep": [converged.deep],
    "shipped": [converged.shipped],
    "garg": [converged.garg],
    "floor": [converged.floor],
    "heavy_tails": [converged.heavy_tails],
    "converged_agreement": [converged_agreement.agreement],
    "evaluation": [evaluation.baselines, evaluation.scaling, evaluation.startup],
    "checking": [evaluation.checking],
    "robust": [robust.cells],
    "robust_tasks": [robust.tasks],
    "long": [training.long],
    "sizes": [recipe.sizes],
    "choices": [recipe.choices],
    "agreement": [partial(agreement.agreement, DOCS / "figures" / "recipes")],
    "gpu": [training.gpu],
}
SLOW = ["long", "sizes", "choices", "agreement"]
SLOW += ["robust_tasks", "garg", "floor", "heavy_tails", "converged_agreement"]


def main() -> None:
    usual = ["race", "small", "deep", "shipped", "evaluation", "checking", "robust"]
    usual += ["gpu"] * torch.cuda.is_available()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=usual)
    parser.add_argument("--slow", action="store_true", help=f"add {', '.join(SLOW)}")
    parser.add_argument("--seeds", type=int, choices=(1, 2, 3), default=3)
    args = parser.parse_args()
    del SEEDS[args.seeds :]
    if "gpu" in args.tables and not torch.cuda.is_available():
        parser.error("the gpu table needs a CUDA device")
    for name in dict.fromkeys([*args.tables, *(SLOW if args.slow else [])]):
        made_on, rows = page.hardware(), []
        print(f"\n{name}: {made_on}", flush=True)
        for measure in TABLES[name]:
            for row in measure():
                print(page.line(row), flush=True)
                rows.append(row)
        page.write(DOCS / "performance.md", name, rows, made_on)


if __name__ == "__main__":
    main()
