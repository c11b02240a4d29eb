"""Which of a store's sweeps make its report."""

from collections.abc import Sequence

from icl_noise.errors import UserError
from icl_noise.store.sweeps import SweepRecord

# A user's own scale ranks between smoke and laptop.
_RANKS = {"smoke": -1, "laptop": 1, "paper": 2}


def scale_of(sweep: SweepRecord) -> str:
    return str(sweep.jobs[0].settings["scale"])


def choose(finished: Sequence[SweepRecord], scale: str | None) -> dict[str, SweepRecord]:
    """For each experiment the last one launched, all at one scale: the largest unless given."""
    scales = sorted({scale_of(sweep) for sweep in finished}, key=lambda s: (_RANKS.get(s, 0), s))
    if scale is not None and scale not in scales:
        raise UserError(
            f"no experiment is finished at scale {scale}; there are: {', '.join(scales) or 'none'}"
        )
    in_order = sorted(finished, key=lambda sweep: sweep.launched or "")
    return {str(s.exhibit): s for s in in_order if scale_of(s) == (scale or scales[-1])}
