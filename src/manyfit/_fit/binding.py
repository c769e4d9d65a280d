"""Tracing a model on its x, and turning what it read into columns.

x is traced too where possible, so that the kernel reads it in place. A model that needs more of a shared x than its
elements, such as `x.max()` or `X[:, 1]`, gets the real array instead, and what it computes from that is captured.
"""

from __future__ import annotations

import contextlib
import math
import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Input, View, to_numpy
from .._arrays.kinds import NUMPY, kind_of
from .._lang.expression import Expression
from .._lang.traced import Recorder, Traced, TraceError
from .model import Described, FormulaFunction
from .probes import Given
from .problem import SharedNumbers
from .request import Request

Shape = tuple[int, ...]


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


class _Stack:
    """SciPy's (k, n) array of k predictors, for a model that does nothing but unpack or index it."""

    __array_ufunc__ = None

    def __init__(self, tracer: _Tracer, taken: Input) -> None:
        self._tracer, self._taken = tracer, taken

    def __len__(self) -> int:
        return self._taken.view.shape[0]

    def __getitem__(self, index: Any) -> Traced:
        row, *rest = index if isinstance(index, tuple) else (index,)
        if not isinstance(row, numbers.Integral) or any(part not in (..., slice(None)) for part in rest):
            raise TraceError("it indexes x in another way than by predictor. Pass the predictors as a tuple.")
        key = range(len(self))[int(row)]
        view, mask = self._taken
        return self._tracer.predictor(key, Input(view[(key,)], mask and mask[(key,)]))

    def __iter__(self) -> Iterator[Traced]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TraceError("it uses all of x at once. Pass the predictors as a tuple.")


class _Tracer:
    """One try at tracing. Nothing reaches the request unless it succeeds."""

    def __init__(self, request: Request, model: Described, substitute: bool, extra_points: int = 0) -> None:
        self.request, self._model, self._substitute, self._extra_points = request, model, substitute, extra_points
        self._recorder = Recorder(request.geometry.length + extra_points, allows_complex=request.is_complex)
        self._reads: dict[Read, View] = {}
        self._shapes: dict[Read, Shape] = {}
        self.masks: list[tuple[str, View]] = []

    def _input(self, read: Read, view: View, shape: Shape) -> Traced:
        self._reads[read], self._shapes[read] = view, shape
        return self._recorder.input(len(self._model.names) + list(self._reads).index(read), shape)

    def predictor(self, key: Any, taken: Input) -> Traced:
        geometry = self.request.geometry
        (_, view), *masks = self.request.arrange(taken, "x" if key is None else f"x[{key!r}]", "x")
        self.masks += masks if Read(key) not in self._reads else []
        is_own_shape = taken.view.size == geometry.length and not geometry.is_per_fit(view)
        shape = taken.view.shape if is_own_shape else geometry.points
        shape = (shape[0] + self._extra_points,) if self._extra_points else shape
        return Predictor(self._input(Read(key), view, shape), key, None if self.request.grouping else self._part_of)

    def _part_of(self, read: Read) -> Traced:
        view, geometry = self._reads[Read(read.key)], self.request.geometry
        if self.masks or not view.size or (isinstance(read.which, int) and len(geometry.points) > 1):
            raise TraceError("it summarises an x that is masked or empty, or takes one point of a flattened grid.")
        if isinstance(read.which, int):
            offset = read.which % geometry.length * view.strides[-1]
            return self._input(read, view.restride(view.shape, (*view.strides[:-1], 0), offset), ())
        found = summary(view.unbroadcast().numpy(), read.which, tuple(range(-len(geometry.points), 0)))
        return self._input(read, View.of(found).broadcast(view.shape), ())

    def run(self, x: Any) -> tuple[Binding, list[tuple[str, View]]]:
        recorder, geometry = self._recorder, self.request.geometry
        parameters = map(recorder.input, range(len(self._model.names)))
        result = recorder.call(self._model.function, x, *parameters, substitute=self._substitute)
        if (
            not self._extra_points
            and result.shape != geometry.points
            and self._share(np.broadcast_to(0, result.shape)) is None
        ):
            raise ValueError(
                f"the model returns shape {result.shape}, but one fit's points have shape {geometry.points}."
            )
        columns = [("x", view) for view in self._reads.values()] + self.masks
        expression = recorder.finish(result)
        for k, array in enumerate(recorder.arrays):
            if ("array", k) not in expression:
                array = recorder.arrays[k] = np.zeros(())
            elif self.request.grouping is not None:
                raise ValueError("with groups, a model cannot capture an array. Pass it as another predictor in x.")
            if (view := self._share(array)) is None:
                raise ValueError(
                    f"the model uses an array of shape {array.shape}, but one fit's points are {geometry.points}."
                )
            columns.append(("array", view))
        flattens = len(result.shape) == 1 and any(len(shape) > 1 for shape in recorder.reshaped)
        binding = Binding(expression, recorder.numbers, recorder.arrays, tuple(self._reads), flattens)
        return binding._replace(shapes=(*self._shapes.values(), result.shape)), columns

    def _share(self, array: np.ndarray) -> View | None:
        geometry = self.request.geometry
        grids = [shape for shape in self._recorder.reshaped if len(shape) > 1]
        if any(math.prod(shape) != geometry.length for shape in self._recorder.reshaped) or len(grids) > 1:
            raise TraceError(
                "the model reshapes its values in a way that manyfit cannot follow. Only flatten the result."
            )
        if grids and array.size != geometry.length:
            array = np.broadcast_to(array, grids[0])
        return geometry.share(self.request.take(array, "an array that the model uses").view)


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


def bind(request: Request, model: Described, x: Any, given: Given) -> Binding:
    """Trace the model, and add its columns and the types of its x to the request."""
    predictors = model.function.predictors if isinstance(model.function, FormulaFunction) else None
    if hasattr(x, "columns") and predictors is None:
        x = {key: x[key] for key in x.columns if x[key].dtype.kind in "biuf"}
    parts = parts_of(x, predictors)
    named = {} if x is None else {None: x} if parts is None else parts
    taken = {key: request.call.take(part, "x" if key is None else f"x[{key!r}]") for key, part in named.items()}
    request.data_types += [taken[key].view.dtype for key, part in named.items() if type(part) not in (int, float)]

    def symbolic(substitute: bool, extra_points: int = 0) -> tuple[Binding, list[tuple[str, View]]]:
        if any(each.view.dtype.kind == "c" for each in taken.values()):
            raise TypeError("x is complex and differs between fits. Pass its two parts as a tuple.")
        if parts is None and x is not None and len(taken[None].view.shape) > len(request.geometry.points):
            with contextlib.suppress(Exception):  # any use of x but unpacking it fails, and is tried next
                tracer = _Tracer(request, model, substitute, extra_points)
                stacked, columns = tracer.run(_Stack(tracer, taken[None]))
                if stacked.reads:
                    return stacked._replace(form="stack"), columns
        tracer = _Tracer(request, model, substitute, extra_points)
        traced = {key: tracer.predictor(key, each) for key, each in taken.items()}
        return tracer.run(traced.get(None) if parts is None else like(x, traced))

    def with_real_x(substitute: bool) -> tuple[Binding, list[tuple[str, View]]]:
        with np.errstate(all="ignore"):
            binding, columns = _Tracer(request, model, substitute).run(concrete(x))
        return binding._replace(form="real"), columns + _missing_in(request, taken)

    errors: list[Exception] = []
    for attempt, substitute in ((symbolic, False), (symbolic, True), (with_real_x, False), (with_real_x, True)):
        if attempt is with_real_x and not _is_shared(request, taken):
            raise errors[-1]
        try:
            binding, columns = attempt(substitute)
            break
        except Exception as error:
            errors.append(error)
    else:
        is_misshapen = isinstance(errors[-1], ValueError) and any(
            not request.geometry.arrange(each.view) for each in taken.values()
        )
        raise errors[0 if is_misshapen else -1]
    if request.grouping is not None and symbolic(substitute, extra_points=1)[0][:2] != binding[:2]:
        raise ValueError("with groups, a model cannot use the length of x. Pass it as another predictor.")
    request.columns += columns
    request.has_looked |= bool(binding.arrays) or any(read.which is not None for read in binding.reads)
    request.numbers += binding.numbers
    if len(binding.numbers) > 7 and any(step[0] == "segment" for step in binding.expression):
        request.numbers += [0.0] * len(SharedNumbers.ARGUMENTS)
    return binding


def traced_again(binding: Binding, function: Callable[..., Any], x: Any, parameters: int) -> Binding | None:
    """With the numbers that the function captures now, on an x like the first; None if anything else has changed."""
    recorder = Recorder(math.prod(binding.shapes[-1]), allows_complex=binding.expression[-1][0] == "complex")
    parts = {read.key: recorder.input(parameters + k, binding.shapes[k]) for k, read in enumerate(binding.reads)}
    try:
        if None in parts:
            x = parts[None]
        elif type(x) is dict:
            x = parts
        elif x is not None:
            x = tuple(parts[key] for key in range(len(x)))
        result = recorder.call(function, x, *map(recorder.input, range(parameters)))
        is_same = recorder.finish(result) == binding.expression and result.shape == binding.shapes[-1]
    except Exception:
        return None
    is_same &= len(recorder.numbers) == len(binding.numbers)
    return binding._replace(numbers=recorder.numbers) if is_same else None


def _is_shared(request: Request, taken: Mapping[Any, Input]) -> bool:
    geometry = request.geometry
    arranged = [geometry.arrange(each.view) for each in taken.values()]
    return request.grouping is None and not any(view and geometry.is_per_fit(view) for view in arranged)


def _missing_in(request: Request, taken: Mapping[Any, Input]) -> list[tuple[str, View]]:
    """Masks for the points at which a real x is missing."""
    geometry, columns = request.geometry, []
    for each in taken.values():
        is_missing = np.isnan(concrete(each.view.numpy())) | (False if each.mask is None else each.mask.numpy())
        if is_missing.size > geometry.length and geometry.length in is_missing.shape:  # a matrix of predictors
            along = is_missing.shape.index(geometry.length)
            is_missing = is_missing.any(tuple(axis for axis in range(is_missing.ndim) if axis != along))
        if is_missing.any() and (view := geometry.share(View.of(np.asarray(is_missing)))) is not None:
            columns.append(("mask", view))
    return columns
