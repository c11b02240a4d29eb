"""Writing results into docs/performance.md, between the marks that each table has there."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from benchmarks.common import Row
from icl_noise.store.files import write_atomically


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def hardware() -> str:
    threads = torch.get_num_threads()
    return (
        f"{_processor()} ({torch.backends.cpu.get_cpu_capability()}), {threads} "
        f"thread{'s' * (threads > 1)}, torch {torch.__version__}, "
        f"transformers {transformers.__version__}."
    )


def line(row: Row) -> str:
    judged = "" if row.met is None else f" {row.target} | {'met' if row.met else '**missed**'} |"
    return f"| {row.measure} | {row.result} |{judged}"


def write(page: Path, name: str, rows: Sequence[Row], made_on: str) -> None:
    start, end = f"<!-- bench:{name} -->", "<!-- /bench -->"
    before, found, rest = page.read_text("utf-8").partition(start)
    if not found or end not in rest:
        raise ValueError(f"{page} needs the marks {start} and {end}")
    heads = ["measure", "result"] + ["target", "verdict"] * any(row.target for row in rows)
    table = [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *map(line, rows)]
    body = "\n".join([start, *table, "", made_on, end])
    with write_atomically(page) as beside:
        beside.write_text(before + body + rest.partition(end)[2], "utf-8")
