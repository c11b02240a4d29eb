"""What a job measures. Each kind runs on any predictor, and has one file as its done mark."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_noise.data import Positional
from icl_noise.data.inputs import asks_elsewhere
from icl_noise.measures import attacks
from icl_noise.measures.cells import evaluate
from icl_noise.measures.errors import chosen_ks, prompt_errors
from icl_noise.measures.probes import PROBES, PUSHES, run_probes
from icl_noise.measures.thresholds import find_thresholds
from icl_noise.predictors import Baseline, PosteriorMean, Predictor
from icl_noise.specs import EvalSpec, ProbeSpec, ThresholdSpec
from icl_noise.store.layout import Folder

_BYTES_A_K = 450
_BYTES_OF_A_SMALL_RESULT = 10_000


@dataclass(frozen=True)
class Measurement(ABC):
    spec: Any
    id: str

    @property
    @abstractmethod
    def cell(self) -> EvalSpec:
        """The prompts that it runs on, or one set of them."""

    @property
    @abstractmethod
    def passes(self) -> float:
        """About how often it runs a model over all its prompts."""

    @abstractmethod
    def files(self, folder: Folder) -> list[Path]:
        """Its done mark, and then any file that the mark vouches for."""

    @staticmethod
    @abstractmethod
    def run(predictor: Predictor, folder: Folder, specs: Sequence[Any], /) -> None:
        """Measure and store several of its kind, which may share work."""

    @staticmethod
    @abstractmethod
    def doing(specs: Sequence[Any]) -> str:
        """What the log says while they run."""

    def rehearse(self, predictor: Predictor, cell: EvalSpec) -> object:
        """Its work on a cell of a few prompts, for `--plan` to time. Nothing is stored."""
        return prompt_errors(predictor, [cell.drawn])

    def size(self, predictor: Predictor | None) -> int:
        """About how many bytes it stores."""
        return _BYTES_OF_A_SMALL_RESULT


class Errors(Measurement):
    """A cell's per-prompt errors and their statistics."""

    run = staticmethod(evaluate)
    spec: EvalSpec

    @property
    def cell(self) -> EvalSpec:
        return self.spec

    @property
    def passes(self) -> float:
        """Each query may need a pass of its own, which is half as long on average."""
        by_query = isinstance(self.spec.noise, Positional) or asks_elsewhere(self.spec.inputs)
        return self.spec.points / 2 if by_query else 1

    def files(self, folder: Folder) -> list[Path]:
        return [folder.summary(self.id), folder.errors(self.id)]

    @staticmethod
    def doing(specs: Sequence[EvalSpec]) -> str:
        return f"testing at sigma_test {', '.join(f'{cell.sigma:g}' for cell in specs)}"

    def size(self, predictor: Predictor | None) -> int:
        ks = len(chosen_ks(predictor, self.cell)) if predictor else self.cell.points
        return ks * (4 * self.cell.prompts + _BYTES_A_K)


class Attack(Measurement):
    """The worst case for one predictor, on which every subject of its job is then tested."""

    run = staticmethod(attacks.find_attacks)
    spec: EvalSpec

    @property
    def cell(self) -> EvalSpec:
        return self.spec

    @property
    def passes(self) -> float:
        return attacks.passes(self.spec)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.attack(self.id)]

    @staticmethod
    def doing(specs: Sequence[EvalSpec]) -> str:
        return f"finding the worst case at sigma_test {', '.join(f'{c.sigma:g}' for c in specs)}"


class Threshold(Measurement):
    # A search tests the model at about this many sigmas that no other criterion has asked for.
    passes, run = 12, staticmethod(find_thresholds)
    spec: ThresholdSpec

    @property
    def cell(self) -> EvalSpec:
        return self.spec.cell(self.spec.high)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.threshold(self.id)]

    @staticmethod
    def doing(specs: Sequence[ThresholdSpec]) -> str:
        return f"searching for thresholds: {', '.join(spec.criterion for spec in specs)}"


class Probe(Measurement):
    run = staticmethod(run_probes)
    spec: ProbeSpec

    @property
    def cell(self) -> EvalSpec:
        return self.spec.cell

    @property
    def passes(self) -> float:
        passes = {"shrinkage": 1.75, "influence": len(PUSHES), "position": self.cell.points}
        return (passes | {"attention": 3}).get(self.spec.kind, 1)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.probe(self.id)]

    @staticmethod
    def doing(specs: Sequence[ProbeSpec]) -> str:
        return f"measuring {', '.join(dict.fromkeys(spec.kind for spec in specs))}"

    def suits(self, baseline: Baseline) -> bool:
        """Most probes change labels to what the posterior mean may hold impossible."""
        if isinstance(baseline, PosteriorMean):
            return self.spec.kind == "mixed_noise"
        return self.spec.kind != "attention"

    def rehearse(self, predictor: Predictor, cell: EvalSpec) -> object:
        return PROBES[self.spec.kind](predictor, cell)
