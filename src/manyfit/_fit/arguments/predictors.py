"""The forms of x that a model is given, real or traced, and the record of what it made of one."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.kinds import NUMPY, is_from, kind_of
from ..._arrays.view import Shape
from ..._expr.graph import Expression
from ..._trace import Recorder, Traced


class Read(NamedTuple):
    """One predictor: `x[key]`, or x itself for None. `which` may ask for one point, or for "min", "max" or "mean"."""

    key: Any
    which: int | str | None = None


def summary(values: np.ndarray, which: int | str | None, axes: Shape) -> np.ndarray:
    """What `Read.which` asks for, with the points' `axes` kept."""
    if isinstance(which, str):
        with warnings.catch_warnings(action="ignore"):  # a fit without points gets a status
            return getattr(np, f"nan{which}")(values, axes, keepdims=True)
    return values if which is None else values[..., which, None]


class Binding(NamedTuple):
    """A traced model. Its inputs are the parameters, then `reads`."""

    expression: Expression
    numbers: list[float]
    arrays: list[np.ndarray]
    reads: tuple[Read, ...]
    flattens: bool  # a grid of x into a row of y
    form: str = "traced"  # or "stack" for rows of one array, or "real" if the expression suits only that very x
    shapes: tuple[Shape, ...] = ()  # that the model saw of each read, and then that of its result
    grid: Shape = ()  # of the points, before the model flattens them
    substitute: int = False
    precision: type = np.float64
    is_users: bool = False  # rather than a formula or a ready-made model
    is_pointwise: bool = True  # the expression suits an x of any length

    @property
    def predictor_shapes(self) -> dict[Any, Shape]:
        return {key: shape for (key, which), shape in zip(self.reads, self.shapes, strict=False) if which is None}

    def has_steps_of(self, other: Binding) -> bool:
        return self.expression == other.expression and np.array_equal(self.numbers, other.numbers, equal_nan=True)


def _summarised(name: str) -> Callable[..., Any]:
    def method(self: Predictor, *args: Any, **options: Any) -> Any:
        if self.is_intact and not (args or options):
            return self.read(Read(self.key, name))
        return getattr(Traced, name)(self, *args, **options)

    return method


class Predictor(Traced):
    """One fit's x, of which a model may also take single points, the extremes or the mean, if there is a `read`."""

    __slots__ = ("_original", "key", "read")

    def __init__(self, traced: Traced, key: Any, read: Any) -> None:
        super().__init__(traced.recorder, traced.place, traced.shape)
        self.key, self.read, self._original = key, read, traced.place

    @property
    def is_intact(self) -> bool:
        return self.read is not None and self.place == self._original

    def __getitem__(self, point: Any) -> Traced:
        if self.is_intact and len(self.shape) == 1 and isinstance(point, numbers.Integral):
            range(self.shape[0])[int(point)]  # Python's own IndexError
            return self.read(Read(self.key, int(point)))
        return super().__getitem__(point)

    min, max, mean = map(_summarised, ("min", "max", "mean"))


class Rows(tuple[Any, ...]):
    """The predictors of SciPy's (k, n) array, which may be indexed as X[0] or as X[0, :]."""

    def __getitem__(self, index: Any) -> Any:
        is_row = isinstance(index, tuple) and all(part in (..., slice(None)) for part in index[1:])
        return super().__getitem__(index[0] if is_row else index)


def parts_of(x: Any, model_keys: tuple[Any, ...] | None) -> dict[Any, Any] | None:
    """x's several predictors by key; None if it is one array."""
    if model_keys is not None:
        return {key: x[key] for key in model_keys}
    if isinstance(x, Mapping):
        return dict(x)
    is_tuple = isinstance(x, tuple) and not all(isinstance(part, numbers.Number) for part in x)
    if is_tuple or (isinstance(x, list) and x and kind_of(x[0]) is not NUMPY):
        return dict(enumerate(x))
    return None


def like(x: Any, parts: dict[Any, Any]) -> Any:
    if hasattr(x, "_fields"):
        return type(x)(*parts.values())
    if isinstance(x, Rows):
        return Rows(parts.values())
    return tuple(parts.values()) if isinstance(x, tuple | list) else parts


def concrete(x: Any) -> Any:
    """x as float64 arrays of the model's own; what is not an array stays as it is."""
    if (parts := parts_of(x, None)) is not None:
        return like(x, {key: concrete(part) for key, part in parts.items()})
    if hasattr(x, "columns"):
        return {key: concrete(x[key]) if x[key].dtype.kind in "biuf" else None for key in x.columns}
    if x is None:
        return None
    array = to_numpy(x, "x")
    return np.array(array, complex if array.dtype.kind == "c" else float)


def is_stacked_by_scipy(x: Any) -> bool:
    return isinstance(x, tuple | list) and parts_of(x, None) is not None and len(set(map(np.shape, x))) == 1


def as_in_scipy(x: Any) -> Any:
    """Like `concrete`, but equal arrays are stacked, and what comes from pandas keeps its methods and labels."""
    if is_stacked_by_scipy(x):
        return np.array([concrete(part) for part in x])
    if is_from(x, "pandas", "Series"):
        return type(x)(concrete(x), x.index, name=x.name)
    if is_from(x, "pandas", "DataFrame"):
        return x.astype({key: float for key in x.columns if x[key].dtype.kind in "biuf"}).copy()
    return {key: as_in_scipy(part) for key, part in x.items()} if isinstance(x, Mapping) else concrete(x)


def real_forms(x: Any) -> tuple[Callable[[Any], Any], ...]:
    """What makes a real x for the model, SciPy's form first."""
    is_special = is_stacked_by_scipy(x) or isinstance(x, Mapping) or hasattr(x, "iloc")
    return (as_in_scipy, concrete) if is_special else (concrete,)


def packed(x: Any, parts: dict[Any, Any]) -> Any:
    """Other predictors, in the container that x has. Rows of a stack that the model does not read may be missing."""
    if None in parts or x is None:
        return parts.get(None)
    if hasattr(x, "keys") or not all(type(key) is int for key in parts):
        return parts
    rows = [parts.get(key) for key in range(len(x))]
    return type(x)(*rows) if hasattr(x, "_fields") else tuple(rows)


def reads_a_label(binding: Binding, x: Any) -> bool:
    """Whether an x[k] that was traced as the k-th point is another point of a Series."""
    for key, which in binding.reads:
        if isinstance(which, int) and is_from(part := x if key is None else x[key], "pandas", "Series"):
            place = range(len(part))[which]
            if which in part.index and not np.array_equal(part.index.get_loc(which), place):
                return True
    return False


def traced_again(
    binding: Binding, function: Callable[..., Any], x: Any, parameters: int, shape: Shape | None = None
) -> Binding | None:
    """As the function is now, on an x like the first or of another `shape`; None if it fails or reads other things."""
    reads, shapes = binding.reads, binding.shapes[:-1]
    if shape is not None:
        shapes = tuple(shape if read.which is None else () for read in reads)
    grid = binding.grid if shape is None else shape
    recorder = Recorder(math.prod(grid), allows_complex=binding.expression[-1][0] == "complex")
    parts = {key: recorder.input(parameters + k, shapes[k]) for k, (key, which) in enumerate(reads) if which is None}
    if len(parts) < len(reads):
        parts = {
            key: Predictor(part, key, lambda read: recorder.input(parameters + reads.index(read)))
            for key, part in parts.items()
        }
    try:
        inputs = map(recorder.input, range(parameters))
        given = Rows(packed(x, parts)) if binding.form == "stack" else packed(x, parts)
        result = recorder.call(function, given, *inputs, substitute=binding.substitute)
    except Exception:
        return None
    return binding._replace(
        expression=recorder.finish(result),
        numbers=recorder.numbers,
        arrays=recorder.arrays,
        shapes=(*shapes, result.shape),
        grid=grid,
    )
