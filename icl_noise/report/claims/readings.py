"""The choices that the paper's words leave open. A reading makes each of a claim's choices.

A class's docstring says what is chosen, and is shown in the report. Each class's first member was
fixed before any result was seen. The other members were added after results of half-trained
models were seen, and before the converged model was judged.
"""

from enum import Enum


class Choice(Enum):
    @classmethod
    def question(cls) -> str:
        return str(cls.__doc__)


Reading = tuple[Choice, ...]


class Summary(Choice):
    """the summary over k"""

    GEOMETRIC = "geometric mean"
    PLAIN = "plain mean"
    WITH_THE_SPIKE = "plain mean with the spike"
    LAST = "last k"


class Label(Choice):
    """the label that is scored"""

    CLEAN = "clean label"
    NOISY = "noisy label"


class Pooling(Choice):
    """whether sigmas are pooled"""

    POOLED = "sigmas pooled"
    EACH = "each sigma"


class Panels(Choice):
    """whether sigmas are pooled"""

    EACH = "each sigma"
    POOLED = "sigmas pooled"


class Early(Choice):
    """how close to d the model must track"""

    THREE_QUARTERS = "k up to 3d/4"
    ALL = "k up to d - 2"


class Spike(Choice):
    """what counts as a spike"""

    ABOVE = "a spike is above the error at d/2"
    TWICE = "a spike is twice the error at d/2"
    ANY_RISE = "a spike is any rise"


class Fast(Choice):
    """how soon the error must halve"""

    TWICE_D = "by k = 2d"
    LAST = "by the last k"


class Length(Choice):
    """the number of demonstrations"""

    TEXT = "all demonstrations"
    CODE = "the first 40, as in the authors' code"


class Rival(Choice):
    """which baseline must win"""

    WORST = "every baseline"
    BEST = "the best baseline"


class Heavy(Choice):
    """how heavy the noise must be"""

    EACH = "each sigma"
    LARGEST = "the largest sigma"


class Criterion(Choice):
    """the criterion for a threshold"""

    SATISFACTORY = "satisfactory"
    BEATS_BASELINES = "beats_baselines"
    COMPARABLE = "comparable"
    RAW = "raw"


class Close(Choice):
    """what makes two losses close"""

    RATIO = "ratio of losses"
    DIFFERENCE = "difference of losses"
    OVER_THE_FLOOR = "ratio of losses, each over its floor"


class Trained(Choice):
    """the training noise"""

    MATCHED = "trained at the test's sigma"
    ANY = "mean over sigma_train"


class Large(Choice):
    """what training noise is large"""

    ANY = "mean over sigma_train"
    LARGEST = "the largest sigma_train"


class Cost(Choice):
    """what makes a cost large"""

    ABSOLUTE = "cost against 0.05"
    RELATIVE = "cost against the other sizes'"


class AtTheEnd(Choice):
    """the summary over k"""

    LAST = "last k"
    PLAIN = "plain mean"


class OverK(Choice):
    """the summary over k"""

    PLAIN = "plain mean"
    LAST = "last k"


class Growth(Choice):
    """how outliers grow"""

    BOTH = "in size and number"
    SIZE = "in size"


class Outliers(Choice):
    """where the outliers are put"""

    TEXT = "the paper's text"
    CODE = "the authors' code"


class Inputs(Choice):
    """the number of inputs"""

    ONE = "one input"
    SEVERAL = "several inputs"


class Unit(Choice):
    """whether error is divided by d"""

    NORMALISED = "normalised error"
    RAW = "raw error"
