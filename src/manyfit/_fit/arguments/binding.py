"""Tracing a model on its x, and turning what it read into columns.

x is traced too where possible, so that the kernel reads it in place. A model that needs more of a shared x than its
elements, such as `x.max()` or `X[:, 1]`, gets the real array instead, and what it computes from that is captured.
The first way whose trace agrees with the function is taken.
"""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..._arrays import Input, View
from ..._arrays.view import Shape
from ..._trace import Recorder, Traced, TraceError
from ..._trace.checking import Mismatch, first_that_works, ways
from ..maths.problem import SharedNumbers
from .predictors import Binding, Predictor, Read, concrete, like, parts_of, reads_a_label, real_forms, summary
from .prepare import Request
from .probes import Given, Prober
from .signature import FormulaFunction, Signature

Columns = list[tuple[str, View]]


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

    def __init__(self, request: Request, model: Signature, substitute: int, extra_points: int = 0) -> None:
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

    def run(self, x: Any) -> tuple[Binding, Columns]:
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
        shapes = (*self._shapes.values(), result.shape)
        grid = next((shape for shape in recorder.reshaped if len(shape) > 1), geometry.points)
        how = "traced", shapes, grid, self._substitute, recorder.precision
        return Binding(expression, recorder.numbers, recorder.arrays, tuple(self._reads), flattens, *how), columns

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


def bind(request: Request, model: Signature, x: Any, given: Given) -> Binding:
    """Trace the model, and add its columns and the types of its x to the request."""
    predictors = model.function.predictors if isinstance(model.function, FormulaFunction) else None
    prober, original = Prober(model, x, given), x
    if hasattr(x, "columns") and predictors is None:
        x = {key: x[key] for key in x.columns if x[key].dtype.kind in "biuf"}
    parts = parts_of(x, predictors)
    named = {} if x is None else {None: x} if parts is None else parts
    taken = {key: request.call.take(part, "x" if key is None else f"x[{key!r}]") for key, part in named.items()}
    request.data_types += [taken[key].view.dtype for key, part in named.items() if type(part) not in (int, float)]

    def symbolic(substitute: int, extra_points: int = 0) -> tuple[Binding, Columns]:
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

    def with_traced_x(substitute: int) -> tuple[Binding, Columns]:
        binding, columns = symbolic(substitute)
        if reads_a_label(binding, x):
            raise TraceError("it indexes x by label. Pass x.to_numpy().")
        views = {key: view for (key, which), (_, view) in zip(binding.reads, columns, strict=False) if which is None}
        return prober.checked(binding, views, request.geometry.batch), columns

    def with_real_x(form: Callable[[Any], Any], substitute: int) -> tuple[Binding, Columns]:
        with np.errstate(all="ignore"):
            binding, columns = _Tracer(request, model, substitute).run(form(original))
        return prober.checked(binding._replace(form="real"), {}, (), form), columns + _missing_in(request, taken)

    errors: list[Exception] = []
    order = ways(model.function, prober.fingerprint)
    found = first_that_works(with_traced_x, order, errors)
    for form in real_forms(original) if found is None and _is_shared(request, taken) else ():
        found = found or first_that_works(functools.partial(with_real_x, form), order, errors)
    if found is None:
        raise _most_telling(errors, order, all(request.geometry.arrange(each.view) for each in taken.values()))
    binding, columns = found
    if request.grouping is not None and symbolic(binding.substitute, extra_points=1)[0][:2] != binding[:2]:
        raise ValueError("with groups, a model cannot use the length of x. Pass it as another predictor.")
    request.columns += columns
    request.has_looked |= bool(binding.arrays) or any(read.which is not None for read in binding.reads)
    request.numbers += binding.numbers
    if len(binding.numbers) > 7 and any(step[0] == "segment" for step in binding.expression):
        request.numbers += [0.0] * len(SharedNumbers.ARGUMENTS)
    return binding


def _most_telling(errors: list[Exception], order: tuple[bool, bool], x_fits: bool) -> Exception:
    """Of the errors with a traced x and then with each real one, two apiece."""
    if any(isinstance(error, Mismatch) for error in errors):
        return next(error for error in errors[::-1] if isinstance(error, TraceError))
    last = errors[-2:][order.index(True)]
    return errors[order.index(False)] if isinstance(last, ValueError) and not x_fits else last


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
