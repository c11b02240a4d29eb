"""The options of a figure or table: an experiment's `figures`, the flags, and `plot`'s keywords."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from icl_noise.errors import UserError
from icl_noise.specs.labels import SHORT_NAMES
from icl_noise.specs.measurements import PROBE_AXES
from icl_noise.specs.settings import Settings, format_setting

LOSS = "training_loss"
_RESERVED_STEMS = ("report", "verdicts")


def _make_sequence(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def _split_commas(value: Any) -> Any:
    """Read "a,b" or "[a,b]" as a list."""
    if not isinstance(value, str):
        return _make_sequence(value)
    return [word.strip() for word in value.strip("[]").split(",") if word.strip()]


def _parse_pairs(value: Any, separator: str = "=", parse: Callable[[str], Any] = str) -> Any:
    """Read a mapping, a "KEY=VALUE", or a list of those words."""
    if isinstance(value, Mapping):
        return value
    pairs = {}
    for word in _make_sequence(value):
        key, *rest = (part.strip() for part in re.split(separator, str(word), maxsplit=1))
        if not (key and rest):
            raise ValueError(f"{word!r} should be KEY=VALUE")
        if key in pairs:
            raise ValueError(f"give {key} once, with commas between its values")
        pairs[key] = parse(rest[0])
    return pairs


_COMMAS = BeforeValidator(_split_commas)
Key = Annotated[str, AfterValidator(lambda key: SHORT_NAMES.get(key, key))]
Keys = Annotated[tuple[Key, ...], _COMMAS]
Allowed = Annotated[tuple[Any, ...], BeforeValidator(_make_sequence), Field(min_length=1)]
Where = Annotated[dict[Key, Allowed], BeforeValidator(partial(_parse_pairs, parse=_split_commas))]
# A label may hold an equals sign, as "trained at σ = 1" and "Huber (ks=5)" do.
_RENAMES = BeforeValidator(partial(_parse_pairs, separator=r"=(?! |[^(]*\))"))


class View(BaseModel):
    """What a figure or table shows. Each description is the help of a flag."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    x: Keys = Field((), description="the x axis; default: k, or what the measure runs along")
    hue: Keys = Field((), description="a colour for each value")
    col: Keys = Field((), description="a column of panels for each value")
    row: Keys = Field((), description="a row of panels for each value")
    where: Where = Field({}, description="only these values; KEY may be predictor")
    without: Where = Field({}, description="all but these values")
    baselines: Annotated[tuple[str, ...], _COMMAS] | None = Field(
        None, description="only these beside the models; floor is the best possible predictor"
    )
    measure: str = Field(
        "error",
        description=f"error (the default), median, excess, {LOSS}, a task's own such as accuracy, "
        "or a probe's such as shrinkage.penalty",
    )
    k: Annotated[tuple[int | Literal["d", "last"], ...], _COMMAS] = Field(
        (), description="numbers of demonstrations, d or last; default: last, if k is on no axis"
    )
    from_k: int | None = Field(None, ge=0, description="the mean over every k from this one on")
    against: Annotated[dict[Key, Any], BeforeValidator(_parse_pairs)] = Field(
        {},
        max_length=1,
        description="a reference, such as sigma_train=0 or predictor=ridge: paired ratios of "
        "errors, or differences of a task's own measure",
    )
    table: bool = Field(False, description="a table: lines by row and hue, columns by col and x")
    rename: Annotated[dict[str, str], _RENAMES] = Field({}, description="OLD is a series' label")
    note: str = Field("", description="words for the caption")
    share_y: Literal["figure", "row", "col", "panel"] = Field(
        "figure", description="what shares a range of y: the figure, a row, a col or a panel"
    )
    width: float | None = Field(None, ge=2, le=40, description="of a figure, in inches")
    columns: int | None = Field(None, ge=1, description="panels side by side, if there is no row")
    y_scale: Literal["log", "linear"] | None = Field(None, description="log or linear")
    y_range: Annotated[tuple[float, float], _COMMAS] | None = Field(None, description="LOW,HIGH")

    @classmethod
    def parse(cls, options: Any) -> Self:
        try:
            view = cls.model_validate({} if options is None else options)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else "the options"
            if first["type"] == "extra_forbidden":
                raise UserError(describe_unknown(name, "option", cls.model_fields)) from None
            raise UserError(f"{name}: {first['msg'].removeprefix('Value error, ')}") from None
        if len(set(view.keys)) < len(view.keys):
            raise UserError("x, hue, col and row should each be another key")
        if "predictor" in view.x:
            raise UserError("predictor cannot be x: choose a setting, such as sigma_train")
        if view.against and (view.probe or view.measure in ("median", "excess", LOSS)):
            raise UserError("against: a comparison is of mean errors, or of a task's own measure")
        if view.from_k is not None and (view.k or "k" in view.keys or view.probe):
            raise UserError("from_k averages over k: leave out k, and any probe's measure")
        if view.y_range and not view.y_range[0] < view.y_range[1]:
            raise UserError("y_range: should be LOW,HIGH")
        return view

    @property
    def keys(self) -> list[str]:
        """The keys on its axes."""
        return [*self.row, *self.col, *self.hue, *self.x]

    @property
    def named(self) -> list[str]:
        """Every key that it names."""
        return [*self.keys, *self.where, *self.without, *self.against]

    @property
    def is_error(self) -> bool:
        """Whether it shows errors themselves, and no comparison or other measure."""
        return self.measure in ("error", "median") and not self.against

    @property
    def is_ratio(self) -> bool:
        return bool(self.against) and self.measure == "error"

    @property
    def probe(self) -> str:
        """The kind of probe that its measure is from, if any."""
        return self.measure.rpartition(".")[0]

    @property
    def along(self) -> str:
        """What its measure has a value for each of, such as k."""
        return "step" if self.measure == LOSS else PROBE_AXES.get(self.probe, "k")

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def describe_unknown(name: str, kind: str, known: Collection[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f"{name}: no such {kind}" + "".join(f"; did you mean {key}?" for key in close)


def _passes_filter(job: Settings, view: View) -> bool:
    filters = ((job[key], values) for key, values in view.where.items() if key in job)
    return all(format_setting(value) in map(format_setting, values) for value, values in filters)


def find_figure_problems(
    figures: Any, jobs: Sequence[Settings], probes: Collection[str]
) -> list[str]:
    """List what is wrong with an experiment's `figures`, for jobs that run these `probes`."""
    if not isinstance(figures, Mapping):
        return ["figures: should map each file's name to the options of icl-figures"]
    problems = []
    for stem, options in figures.items():
        try:
            if not re.fullmatch(r"\w[\w-]{0,99}", str(stem), re.ASCII) or stem in _RESERVED_STEMS:
                raise UserError("choose another file name, of letters, digits, _ and -")
            view = View.parse(options)
            if not any(_passes_filter(job, view) for job in jobs):
                continue  # it is about a part of the grid that this command leaves out
            known = {"k", "predictor", "step", view.along}.union(*jobs)
            if absent := [key for key in view.named if key not in known]:
                raise UserError(describe_unknown(absent[0], "setting in these jobs", known))
            if view.probe and view.probe not in probes:
                raise UserError(f"measure={view.measure} needs {view.probe} among the measurements")
        except UserError as error:
            problems.append(f"figures.{stem}: {error}")
    return problems
