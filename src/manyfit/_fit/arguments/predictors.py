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
from ..._trace.vectors import Rows
from ..maths.problem import SharedNumbers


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
    reshaped: tuple[Shape, ...]  # the shapes that it gave its values, or took from them
    flattens: bool  # a grid of x into a row of y
    form: str = "traced"  # or "stack" for rows of one array, or "real" if the expression suits only that very x
    shapes: tuple[Shape, ...] = ()  # that the model saw of each read, and then that of its result
    grid: Shape = ()  # of the points, before the model flattens them
    substitute: int = False
    precision: type = np.float64
    is_users: bool = False  # rather than a formula or a ready-made model
    is_pointwise: bool = True  # the expression suits an x of any length
    branches: tuple[Expression, ...] = ()  # the conditions of its `if`s
    may_raise: bool = False  # on a path for which the expression is NaN
    has_loops: bool = False  # over the points. Only the comparison shows that no turn depends on another.

    @property
    def predictor_shapes(self) -> dict[Any, Shape]:
        return {key: shape for (key, which), shape in zip(self.reads, self.shapes, strict=False) if which is None}

    @property
    def padded_numbers(self) -> list[float]:
        """A table is read at run-time places, so it must lie in the buffer rather than in the kernels' arguments."""
        has_table = len(self.numbers) > 7 and any(step[0] == "segment" for step in self.expression)
        return self.numbers + [0.0] * len(SharedNumbers.ARGUMENTS) * has_table

    def has_steps_of(self, other: Binding) -> bool:
        return self.expression == other.expression and np.array_equal(self.numbers, other.numbers, equal_nan=True)


class TracedModel(NamedTuple):
    """What a curve fit remembers of its model: no data.

    The traced `binding` holds the numbers that the model captured at the time. Without one, `function` is traced anew:
    it was loaded, or it needed the real x. So it is for an x of another length, if the model uses the length.
    """

    binding: Binding | None
    function: Callable[..., Any] | None
    axes: Shape  # those of y that held the points
    is_complex: bool
    grid: Shape | None  # if x was None
    source: Mapping[str, Any]  # as it is saved: the formula or the ready-made model, and how x was passed

    def __reduce__(self) -> tuple[Any, ...]:
        """A binding travels without its function, which pickle may not take or find again."""
        return TracedModel, tuple(self._replace(function=None) if self.binding else self)


def pixel_grid(shape: Shape) -> Any:
    """What x=None stands for: the points' numbers or, for an image, (x, y) with x along the last axis."""
    axes = np.indices(shape, np.uint16 if max(shape) <= 2**16 else np.int64)
    return axes[0] if len(shape) == 1 else tuple(axes[::-1])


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


class _Table(dict[Any, Any]):
    """The traced columns of a DataFrame."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a traced DataFrame has no attribute {name!r}")
        return self[name]

    def __len__(self) -> int:
        return len(next(iter(self.values())))


def _parts_of(x: Any) -> dict[Any, Any] | None:
    """The predictors in a mapping, a tuple or a list, by key; None if x is anything else."""
    if isinstance(x, Mapping):
        return dict(x)
    is_tuple = isinstance(x, tuple) and not all(isinstance(part, numbers.Number) for part in x)
    if is_tuple or (isinstance(x, list) and x and kind_of(x[0]) is not NUMPY):
        return dict(enumerate(x))
    return None


def unpacked(x: Any, keys: tuple[Any, ...] | None) -> dict[Any, Any]:
    """x's predictors, or those with a formula's `keys`. An x that is one array has the key None."""
    if keys is not None:
        return {key: x[key] for key in keys}
    if hasattr(x, "columns"):
        return {key: x[key] for key in x.columns if x[key].dtype.kind in "biuf"}
    return {None: x} if (parts := _parts_of(x)) is None else parts


def packed(x: Any, parts: dict[Any, Any]) -> Any:
    """Other predictors, in the container that x has. Rows of a stack that the model does not read may be missing."""
    first = next(iter(parts.values()), None)
    if isinstance(first, Traced) and hasattr(x, "iloc"):
        first.recorder.has_labels = True
        return parts[None] if None in parts else _Table(parts)
    if None in parts or x is None:
        return parts.get(None)
    if hasattr(x, "keys") or not all(type(key) is int for key in parts):
        return parts
    rows = [parts.get(key) for key in range(len(x))]
    if hasattr(x, "_fields"):
        return type(x)(*rows)
    return Rows(rows) if isinstance(x, Rows) or (isinstance(first, Traced) and is_stacked_by_scipy(x)) else tuple(rows)


def concrete(x: Any) -> Any:
    """x as float64 arrays of the model's own; what is not an array stays as it is."""
    if (parts := _parts_of(x)) is not None:
        return packed(x, {key: concrete(part) for key, part in parts.items()})
    if hasattr(x, "columns"):
        return {key: concrete(x[key]) if x[key].dtype.kind in "biuf" else None for key in x.columns}
    if x is None:
        return None
    array = to_numpy(x, "x")
    return np.array(array, complex if array.dtype.kind == "c" else float)


def is_stacked_by_scipy(x: Any) -> bool:
    return isinstance(x, tuple | list) and _parts_of(x) is not None and len(set(map(np.shape, x))) == 1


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


def reads_a_label(binding: Binding, x: Any) -> bool:
    """Whether an x[k] that was traced as the k-th point is another point of a Series."""
    for key, which in binding.reads:
        if isinstance(which, int) and is_from(part := x if key is None else x[key], "pandas", "Series"):
            place = range(len(part))[which]
            if which in part.index and not np.array_equal(part.index.get_loc(which), place):
                return True
    return False


Reader = Callable[..., Traced]  # of a `Read`, and the shape that the model is to see


def trace_model(
    function: Callable[..., Any],
    parameters: int,
    make_x: Callable[[Reader], Any],
    grid: Shape,
    substitute: int,
    is_complex: bool,
    reads: tuple[Read, ...] = (),
) -> Binding:
    """Run a model on stand-ins for its parameters, and on what `make_x` builds from stand-ins for what it reads.

    `grid` is the shape of one fit's points. `reads` that are known already keep their numbers.
    """
    recorder = Recorder(math.prod(grid), allows_complex=is_complex)
    shapes: dict[Read, Shape] = dict.fromkeys(reads, ())

    def read(which: Read, shape: Shape = ()) -> Traced:
        shapes[which] = shape
        return recorder.input(parameters + list(shapes).index(which), shape)

    result = recorder.call_model(function, lambda: (make_x(read), *map(recorder.input, range(parameters))), substitute)
    grids = [shape for shape in recorder.reshaped if len(shape) > 1]
    expression, reshaped = recorder.finish(result), tuple(recorder.reshaped)
    flattens, seen = len(result.shape) == 1 and bool(grids), (*shapes.values(), result.shape)
    how = "traced", seen, grids[0] if grids else grid, substitute, recorder.precision
    binding = Binding(expression, recorder.numbers, recorder.arrays, tuple(shapes), reshaped, flattens, *how)
    if not (recorder.branches or recorder.loops):
        return binding
    conditions = {condition.place: condition for condition in recorder.branches}.values()
    branches = tuple(map(recorder.finish, conditions))
    return binding._replace(branches=branches, may_raise=recorder.may_raise, has_loops=recorder.loops > 0)


def traced_again(
    binding: Binding, function: Callable[..., Any], x: Any, parameters: int, shape: Shape | None = None
) -> Binding | None:
    """As the function is now, on an x like the first or of another `shape`; None if it fails or reads other things."""
    grid, shapes = binding.grid if shape is None else shape, binding.predictor_shapes

    def make_x(read: Reader) -> Any:
        parts = {key: read(Read(key), own if shape is None else shape) for key, own in shapes.items()}
        if len(parts) < len(binding.reads):
            parts = {key: Predictor(part, key, read) for key, part in parts.items()}
        return Rows(packed(x, parts)) if binding.form == "stack" else packed(x, parts)

    try:
        is_complex = binding.expression[-1][0] == "complex"
        new = trace_model(function, parameters, make_x, grid, binding.substitute, is_complex, binding.reads)
    except Exception:
        return None
    if new.reads != binding.reads:
        return None
    return binding._replace(
        expression=new.expression,
        numbers=new.numbers,
        arrays=new.arrays,
        shapes=new.shapes,
        grid=grid,
        branches=new.branches,
    )
