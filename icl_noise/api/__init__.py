"""Stored models and test prompts from Python. docs/extending.md shows them in use."""

from icl_noise.api.models import Model, load_model
from icl_noise.api.prompts import PromptSet, load_prompts, sample_prompts
from icl_noise.api.running import as_text, evaluate, look_inside, predict

__all__ = [
    "Model",
    "PromptSet",
    "as_text",
    "evaluate",
    "load_model",
    "load_prompts",
    "look_inside",
    "predict",
    "sample_prompts",
]
