"""What the recipes give each size, and what each choice of `fast` buys. Nothing is timed."""

from collections.abc import Iterator

from benchmarks.common import SEEDS, Row, clean_error, listed, seed_count, train_timed

ABLATION = ("task.dim=10", "train.steps=500")
UNDONE = {
    "recipe.read_in=interleaved": "interleaved tokens",
    "recipe.muon=null recipe.lr=0.002": "Adam alone",
    "recipe.decay=0": "no decay of the rate",
    "recipe.focus=null": "the same weight for every k",
    "recipe.position_std=0.02": "GPT-2's small position embedding",
    "recipe.muon.mlp_ratio=1": "one Muon rate for attention and MLP",
    "recipe.muon.iterations=5": "five Newton-Schulz steps",
    "curriculum=none": "no curriculum",
}


def _at_d_5(size: str, recipe: str, seed: int) -> float:
    words = (f"model={size}", f"recipe={recipe}", "task.dim=5", "train.steps=300", f"seed={seed}")
    return float(clean_error(train_timed(*words).model, 5)[10])


def sizes() -> Iterator[Row]:
    for size, seeds in (
        ("tiny", SEEDS),
        ("small", SEEDS),
        ("standard", SEEDS[:1]),
        ("deep", SEEDS),
    ):
        fast, precise = ([_at_d_5(size, name, s) for s in seeds] for name in ("fast", "precise"))
        result = f"`fast` {listed(fast, '.3f')}; `precise` {listed(precise, '.3f')}"
        yield Row(f"`model={size} task.dim=5 train.steps=300`: error at k = 10, by seed", result)


def _errors(*overrides: str) -> str:
    runs = (train_timed(*ABLATION, *overrides, f"seed={seed}") for seed in SEEDS)
    return listed([clean_error(run.model, 10)[20] for run in runs], ".3f")


def choices() -> Iterator[Row]:
    yield Row(f"`{' '.join(ABLATION)}`: error at k = 20, {seed_count()}", _errors())
    for overrides, label in UNDONE.items():
        yield Row(f"{label}: `{overrides}`", _errors(*overrides.split()))
