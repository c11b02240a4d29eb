"""What determines a result, the ids that follow from it, and the settings that label it.

Ids hash values, never differences from defaults. To keep stored ids:
- declare a new field with `added_later`, and list it in `settings.ADDED_LATER`;
- raise `version` when the code computes something else from the same values.
"""

from icl_noise.specs.language_models import LanguageModelSpec
from icl_noise.specs.measurements import EvalSpec, ProbeSpec, ThresholdSpec
from icl_noise.specs.subjects import BaselineSpec, ImportedSpec, PretrainedSpec, TrainSpec

__all__ = [
    "BaselineSpec",
    "EvalSpec",
    "ImportedSpec",
    "LanguageModelSpec",
    "PretrainedSpec",
    "ProbeSpec",
    "ThresholdSpec",
    "TrainSpec",
]
