"""The arguments that speak of parameters or of the loss: p0, fixed, bounds, loss and starts."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..._arrays import View
from ..._arrays.kinds import is_from
from ..kernels.spec import Options, Source
from ..maths.losses import LOSSES
from ..maths.problem import Problem
from .groups import aligned
from .intake import Columns, Intake
from .predictors import TracedModel

if TYPE_CHECKING:
    from ..._expr.curves.steps import Program
    from ..run.calling import HostModel

MOST_STARTS = 65_536
_OPEN = (-math.inf, math.inf)


class Sources:
    """Gathers the numbers that all fits share, after the model's own, and the tables of those that differ."""

    def __init__(self, intake: Intake, numbers: Sequence[float] = ()) -> None:
        self.intake, self.numbers, self.tables = intake, list(numbers), list[View]()

    def number(self, value: float) -> Source:
        self.numbers.append(value)
        return Source("shared", len(self.numbers) - 1)

    def one_each(self, values: Any, name: str) -> Source:
        """A number for all fits, or one for each."""
        if isinstance(values, numbers.Real):
            return self.number(float(values))
        view = self.intake.per_fit(values, name)
        self.tables.append(view.restride((*view.shape, 1), (*view.strides, 0)))
        return Source("table", 0, len(self.tables) - 1)

    def row_each(self, rows: Any, name: str, size: int) -> list[Source]:
        """An array with a row of numbers for each fit."""
        self.tables.append(self.intake.per_fit(rows, name, (size,)))
        return [Source("table", j, len(self.tables) - 1) for j in range(size)]

    def shared(self, source: Source, otherwise: float) -> float:
        return self.numbers[source.place] if source.kind == "shared" else otherwise

    def limits(self, pair: tuple[Source, Source]) -> tuple[float, float]:
        """Of a parameter's bounds; a side that differs between fits counts as open."""
        return self.shared(pair[0], -math.inf), self.shared(pair[1], math.inf)

    def bounded(self, options: Options) -> set[int]:
        """The parameters that may have a finite bound."""
        return {j for j, pair in enumerate(options.bounds) if any(math.isfinite(self.shared(side, 0)) for side in pair)}


class Posed(NamedTuple):
    """A call's problem: what curves and shapes each make of their arguments."""

    intake: Intake
    names: tuple[str, ...]
    problems: tuple[Problem, Problem]  # see `Form`
    columns: Columns
    data_types: list[np.dtype]  # that have a say in the precision
    sources: Sources
    options: Options
    draws: np.ndarray | None
    f_scale: float
    model: TracedModel | None = None
    cautions: tuple[str, ...] = ()  # for the user, about successes that would mislead
    host: "HostModel | None" = None
    slowness: str | None = None  # why the model, or its guess, is called on the host
    program: "Program | None" = None  # of a whole curve
    neighbors: View | None = None  # each fit's indices into the columns, which then are one cloud
    settings: Mapping[str, Any] = {}  # for the job, beside the solver's


def plain_row(row: Any, index: Any, name: str = "p0") -> Any:
    """A value for each parameter as None, a mapping, a list of floats or, if it differs between fits, an array."""
    if type(row) in (tuple, list) and all(isinstance(value, float | int) for value in row):
        return list(map(float, row))
    if row is None or isinstance(row, Mapping):
        return row
    if is_from(row, "pandas", "DataFrame") or is_from(row, "pandas", "Series"):
        if all(isinstance(key, str) for key in row.keys()):  # noqa: SIM118 (iterating a Series gives its values)
            return dict(row.items())
        row = aligned(row, index, name)
    if not hasattr(row, "__dlpack__"):
        try:
            row = np.asarray(row, float)
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} must be a row of numbers, an array with a row per fit, or a mapping from names."
            ) from None
    if isinstance(row, np.ndarray) and row.ndim < 2 and row.dtype.kind in "biuf":
        return list(np.ma.filled(row.astype(float), np.nan).reshape(-1).tolist())
    return row if len(row.shape) else row[None]


def row_length(row: Any) -> int:
    return len(row) if type(row) is list else int(row.shape[-1])


def by_name(mapping: Any, argument: str, names: Sequence[str]) -> Mapping[str, Any]:
    if not hasattr(mapping, "keys"):
        raise TypeError(f"{argument} must be a mapping from parameter names, not {type(mapping).__name__}.")
    mapping = dict(mapping.items())
    if unknown := [name for name in mapping if name not in names]:
        raise ValueError(f"{argument} names {unknown[0]!r}, but the parameters are {', '.join(names)}.")
    return mapping


def _sources(sources: Sources, row: Any, argument: str, names: Sequence[str]) -> list[Source | None]:
    """Of what `plain_row` returns; None for a parameter that it leaves out."""
    if type(row) is list:
        return [sources.number(value) for value in row]
    if row is None or isinstance(row, Mapping):
        given = by_name(row or {}, argument, names)
        return [sources.one_each(given[name], f"{argument}[{name!r}]") if name in given else None for name in names]
    return list(sources.row_each(row, argument, len(names)))


def _bounds(sources: Sources, bounds: Any, names: Sequence[str]) -> list[tuple[Source, Source]]:
    """Empty if there are none, or all are infinite."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # scipy.optimize.Bounds
        bounds = bounds.lb, bounds.ub
    is_named = isinstance(bounds, Mapping)
    pairs = list(by_name(bounds, "bounds", names).values()) if is_named else [bounds]
    if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in pairs):
        raise ValueError("bounds must be (lower, upper), or a mapping from names to such pairs.")
    sides = []
    row: Any
    for side, default in enumerate(_OPEN):
        if is_named:
            row = {name: pair[side] for name, pair in bounds.items() if pair[side] is not None}
        else:
            row = plain_row(bounds[side], sources.intake.index, "bounds")
            row = row * len(names) if type(row) is list and len(row) == 1 else row
            if row is not None and not isinstance(row, Mapping) and row_length(row) not in (1, len(names)):
                raise ValueError(f"bounds gives {row_length(row)} values, but the parameters are {', '.join(names)}.")
        sides.append([source or sources.number(default) for source in _sources(sources, row, "bounds", names)])
    found = list(zip(*sides, strict=True))
    limits = list(map(sources.limits, found))
    for name, (low, high) in zip(names, limits, strict=True):
        if not low <= high or low == math.inf or high == -math.inf:
            raise ValueError(f"bounds for {name} are ({low:g}, {high:g}). The lower must not exceed the upper.")
    is_open = all(source.kind == "shared" for pair in found for source in pair) and set(limits) == {_OPEN}
    return [] if is_open else found


def _inside(default: float, low: float, high: float) -> float:
    """SciPy's choice of a start where the default is not strictly within the bounds."""
    if low < default < high:
        return default
    return (low + high) / 2 if math.isfinite(high - low) else low + 1 if math.isfinite(low) else high - 1


def gather_options(
    sources: Sources,
    names: Sequence[str],
    p0: Any,
    otherwise: Sequence[float] | Literal["prepared", "own"],
    fixed: Any,
    bounds: Any,
    loss: str,
    tied: Sequence[int] = (),
) -> Options:
    """A start that is not given comes from the defaults in `otherwise`, or from the kind of source that it names.

    Those of the `tied` parameters are not used, and ask for no guess.
    """
    start = [None if j in tied else source for j, source in enumerate(_sources(sources, p0, "p0", names))]
    held = [None] * len(names) if fixed is None else _sources(sources, by_name(fixed, "fixed", names), "fixed", names)
    if None not in held:
        raise ValueError("fixed names every parameter, which leaves nothing to fit.")
    limits = [] if bounds is None else _bounds(sources, bounds, names)
    if tied and all(held[j] or start[j] or j in tied for j in range(len(names))):
        otherwise = [1.0] * len(names)
    chosen = []
    for j, name in enumerate(names):
        source = held[j] or start[j]
        low, high = sources.limits(limits[j]) if limits else _OPEN
        if source is None and isinstance(otherwise, str):
            source = Source(otherwise, j)
        elif source is None:
            source = sources.number(_inside(float(otherwise[j]), low, high))
        elif source.kind == "shared":
            value = sources.numbers[source.place]
            if not (math.isfinite(value) and low <= value <= high):
                rule = f"lie within its bounds, ({low:g}, {high:g})" if math.isfinite(value) else "be finite"
                raise ValueError(f"{'fixed' if held[j] else 'p0'} holds {value:g} for {name}. It must {rule}.")
        chosen.append(source)
    return Options(tuple(chosen), loss, tuple([j for j, source in enumerate(held) if source]), tuple(limits))


def with_floors(sources: Sources, options: Options, places: Sequence[int]) -> Options:
    """These parameters are held at zero or above in the fits that fail otherwise, unless their bounds decide."""
    limits = [(sources.shared(low, 0), sources.shared(high, 0)) for low, high in options.bounds]
    places = [j for j in places if j not in options.fixed and (not limits or limits[j][0] < 0 < limits[j][1])]
    if not places:
        return options
    bounds = options.bounds or ((sources.number(-math.inf), sources.number(math.inf)),) * len(options.start)
    zero = sources.number(0.0)
    return options._replace(floors=tuple((zero if j in places else low, high) for j, (low, high) in enumerate(bounds)))


def with_middle(
    sources: Sources, options: Options, defaults: Mapping[str, float], p0: Any, draws: np.ndarray | None
) -> np.ndarray | None:
    """`draws` and one more start: SciPy's, the middle of two finite bounds.

    It is for the parameters that start at one for want of anything better.
    """
    if not options.bounds or (p0 is not None and not isinstance(p0, Mapping)):
        return draws
    row = np.full(len(defaults), -1.0)
    for j, (name, default) in enumerate(defaults.items()):
        if options.start[j].kind != "shared" or name in (p0 or ()) or j in options.fixed or default != 1:
            continue
        low, high = (sources.shared(side, math.nan) for side in options.bounds[j])  # NaN if it differs between fits
        if not (math.isinf(low) or math.isinf(high) or sources.numbers[options.start[j].place] == (low + high) / 2):
            row[j] = 0.5
    return draws if row.max() < 0 else np.vstack([np.zeros_like(row) if draws is None else draws, row])


def checked_loss(loss: Any, f_scale: Any) -> float:
    """Returns `f_scale`."""
    if not isinstance(loss, str) or loss not in LOSSES:
        raise ValueError(f"loss is {loss!r}; use one of {', '.join(map(repr, LOSSES))}.")
    if not isinstance(f_scale, numbers.Real) or not 0 < float(f_scale) < math.inf:
        raise ValueError(f"f_scale is {f_scale!r}; give the size of residual at which outliers begin, above zero.")
    return float(f_scale)


def draws_for(starts: Any, seed: Any, size: int) -> np.ndarray | None:
    """A row for each start, shared by all fits: a Latin hypercube, which covers every parameter's range evenly.

    A negative draw would keep the given start.
    """
    if type(starts) is int and starts == 1:
        return None
    if not isinstance(starts, numbers.Integral) or not 1 <= int(starts) <= MOST_STARTS:
        raise ValueError(f"starts is {starts!r}; use a whole number from 1 to {MOST_STARTS:,}. Your own go in p0.")
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise ValueError(f"seed is {seed!r}; use a whole number that is not negative.")
    others, generator = int(starts) - 1, np.random.default_rng(int(seed))
    strata = generator.random((others, size)).argsort(axis=0)
    return np.vstack([np.zeros(size), (strata + generator.random(size)) / others]) if others else None
