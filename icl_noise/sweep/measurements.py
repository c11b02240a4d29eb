"""What a job measures: errors, worst cases, thresholds and probes. Each runs on any predictor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_noise.measures.attacks import find_attacks
from icl_noise.measures.cells import evaluate
from icl_noise.measures.probes import run_probes
from icl_noise.measures.thresholds import find_thresholds
from icl_noise.predictors import Baseline, PosteriorMean, Predictor
from icl_noise.specs import EvalSpec, ProbeSpec, ThresholdSpec
from icl_noise.store.layout import Folder


@dataclass(frozen=True)
class Measurement(ABC):
    spec: Any
    id: str

    @property
    def cell(self) -> EvalSpec:
        """The prompts that it runs on."""
        return self.spec if isinstance(self.spec, EvalSpec) else self.spec.cell

    @abstractmethod
    def files(self, folder: Folder) -> list[Path]:
        """Return the files that it writes. The first is written last, and marks it as done."""

    @staticmethod
    @abstractmethod
    def run(predictor: Predictor, folder: Folder, specs: Sequence[Any], /) -> None:
        """Measure and store several specs of this kind, which may share work."""

    @staticmethod
    @abstractmethod
    def describe(specs: Sequence[Any]) -> str:
        """Return the log's line for running these specs."""


class ErrorMeasurement(Measurement):
    """A cell's per-prompt errors and their statistics."""

    run = staticmethod(evaluate)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.summary(self.id), folder.errors(self.id)]

    @staticmethod
    def describe(specs: Sequence[EvalSpec]) -> str:
        return f"testing at sigma_test {', '.join(f'{cell.sigma:g}' for cell in specs)}"


class AttackMeasurement(Measurement):
    """The worst case for one predictor, on which every subject of its job is then tested."""

    run = staticmethod(find_attacks)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.attack(self.id)]

    @staticmethod
    def describe(specs: Sequence[EvalSpec]) -> str:
        return f"finding the worst case at sigma_test {', '.join(f'{c.sigma:g}' for c in specs)}"


class ThresholdMeasurement(Measurement):
    """A search for the sigma at which a model stops meeting a criterion."""

    run = staticmethod(find_thresholds)
    spec: ThresholdSpec

    @property
    def cell(self) -> EvalSpec:
        return self.spec.cell(self.spec.high)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.threshold(self.id)]

    @staticmethod
    def describe(specs: Sequence[ThresholdSpec]) -> str:
        return f"searching for thresholds: {', '.join(spec.criterion for spec in specs)}"


class ProbeMeasurement(Measurement):
    """One of the `measurements` of a config, such as shrinkage or influence."""

    run = staticmethod(run_probes)

    def files(self, folder: Folder) -> list[Path]:
        return [folder.probe(self.id)]

    @staticmethod
    def describe(specs: Sequence[ProbeSpec]) -> str:
        return f"measuring {', '.join(dict.fromkeys(spec.kind for spec in specs))}"

    def applies_to(self, baseline: Baseline) -> bool:
        """Say whether the probe can run on a baseline.

        Most probes change labels to values that the posterior mean may rule out.
        """
        if isinstance(baseline, PosteriorMean):
            return bool(self.spec.kind == "mixed_noise")
        return bool(self.spec.kind != "attention")
