"""The posterior mean under the true prior and noise: no predictor has a lower mean error."""

from typing import Annotated, ClassVar

from pydantic import Field

from icl_noise import data
from icl_noise.data.streams import Array
from icl_noise.predictors.base import Baseline, WithKs
from icl_noise.predictors.baselines import Ridge
from icl_noise.predictors.exact import GaussianProcess, OverSigmas, OverSupports, PoolPosterior
from icl_noise.predictors.sampled import Sampled, SampledClass
from icl_noise.specs import EvalSpec
from icl_noise.values import Count

# By exact type, here and below: a subclass may draw its noise or its functions in another way.
_SAMPLED = (data.Uniform, data.Exponential, data.Laplace, data.StudentT, data.Cauchy)


class PosteriorMean(WithKs):
    """Exact where there is a closed form or a finite sum. Otherwise chains, first of `sweeps`."""

    name: ClassVar[str] = "posterior_mean"
    spec_version: ClassVar[int] = 2
    sweeps: Annotated[Count, Field(ge=8, le=1_000_000)] = 60

    def _for_gaussian_weights(self, cell: EvalSpec) -> Baseline | None:
        kind = type(cell.noise)
        if cell.noise is None or kind is data.Gaussian:
            return Ridge(penalty=(cell.sigma / cell.task.std_of_weights) ** 2)
        if kind is data.InputDependent:
            return GaussianProcess(cell=cell, by_input=True)
        if kind is data.RandomSigma:
            return OverSigmas(cell=cell, ks=self.ks)
        return Sampled(cell=cell, sweeps=self.sweeps, ks=self.ks) if kind in _SAMPLED else None

    def _running(self, cell: EvalSpec) -> Baseline | str:
        """What runs in `cell`, or the reason why nothing can."""
        task, noise = cell.task, cell.noise
        unscaled = task.of if type(task) is data.ScaledWeights else task
        plain = noise is None or type(noise) is (
            data.SignFlip if task.classifies else data.Gaussian
        )
        found: Baseline | None
        if task.gaussian_weights:
            found = self._for_gaussian_weights(cell)
        elif type(task) is data.Pool:
            found = PoolPosterior(pool=task).for_cell(cell) if plain else None
        elif type(task) is data.Classification:
            found = SampledClass(cell=cell, sweeps=self.sweeps, ks=self.ks) if plain else None
        elif type(unscaled) is data.Sparse:
            found = OverSupports(cell=cell, nonzero=unscaled.nonzero, ks=self.ks) if plain else None
        else:
            return f"the prior of the task {task.name} is not known to be Gaussian"
        if found is None:
            return f"the floor is not known under {noise and noise.name} noise"
        if cell.target == "noisy" and cell.infinite_variance:
            return "every mean error is infinite against these noisy labels"
        return found.why_left_out(cell) or found

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return found if isinstance(found := self._running(cell), str) else None

    def for_cell(self, cell: EvalSpec) -> Baseline:
        if isinstance(found := self._running(cell), str):
            raise ValueError(f"posterior_mean does not exist here: {found}")
        return found

    def predict(self, xs: Array, ys: Array) -> Array:
        raise ValueError("posterior_mean must be told the noise: use icl_noise.predict")
