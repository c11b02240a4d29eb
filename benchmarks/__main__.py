"""Run the chosen tables, and write them into the docs."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import agreement, evaluation, page, shipped, training
from benchmarks.common import SEEDS, Row

DOCS = Path(__file__).parents[1] / "docs"
TABLES: dict[str, list[Callable[[], Iterator[Row]]]] = {
    "time_to_goal": [training.time_to_goal],
    "step": [training.step],
    "shipped": [shipped.shipped],
    "agreement": [agreement.agreement],
    "evaluation": [evaluation.baselines, evaluation.scaling, evaluation.startup],
    "checking": [evaluation.checking],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, choices=(1, 2, 3), default=3)
    args = parser.parse_args()
    del SEEDS[args.seeds :]
    for name in args.tables:
        made_on, rows = page.hardware(), []
        print(f"\n{name}: {made_on}", flush=True)
        for measure in TABLES[name]:
            for row in measure():
                print(page.line(row), flush=True)
                rows.append(row)
        page.write(DOCS / "performance.md", name, rows, made_on)


if __name__ == "__main__":
    main()
