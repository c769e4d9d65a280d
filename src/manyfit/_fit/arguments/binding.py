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
from ..._arrays.view import Shape, noting_reads
from ..._trace import Traced, TraceError
from ..._trace.driver import LAST_RESORT, first_that_works, ways
from ..._trace.refusals import Fault, Mismatch, as_refusal
from . import predictors
from .intake import Columns, Intake
from .predictors import Binding, Predictor, Read, Reader, summary, trace_model
from .probes import Prober
from .signature import FormulaFunction, Signature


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
    """One try at tracing, which finds the column of each thing that the model reads."""

    _read: Reader

    def __init__(self, intake: Intake, model: Signature, substitute: int, extra_points: int = 0) -> None:
        self._intake, self._model, self._substitute, self._extra_points = intake, model, substitute, extra_points
        self._views: dict[Read, View] = {}
        self._masks: Columns = []

    def _input(self, read: Read, view: View, shape: Shape) -> Traced:
        self._views[read] = view
        return self._read(read, shape)

    def predictor(self, key: Any, taken: Input) -> Traced:
        axes = self._intake.axes
        (_, view), *masks = self._intake.arrange(taken, "x" if key is None else f"x[{key!r}]", "x")
        self._masks += masks if Read(key) not in self._views else []
        is_own_shape = taken.view.size == axes.length and not axes.is_per_fit(view)
        shape = taken.view.shape if is_own_shape else axes.points
        shape = (shape[0] + self._extra_points,) if self._extra_points else shape
        return Predictor(self._input(Read(key), view, shape), key, None if self._intake.grouping else self._part_of)

    def _part_of(self, read: Read) -> Traced:
        view, axes = self._views[Read(read.key)], self._intake.axes
        if not view.size or (isinstance(read.which, int) and (self._masks or len(axes.points) > 1)):
            raise TraceError("it summarises an x that is empty, or takes one point of a masked x or a flattened grid.")
        if read in self._views:  # on another path
            return self._read(read, ())
        if isinstance(read.which, int):
            offset = read.which % axes.length * view.strides[-1]
            return self._input(read, view.restride(view.shape, (*view.strides[:-1], 0), offset), ())
        values = view.unbroadcast().numpy()
        for _, mask in self._masks:
            values = np.where(mask.unbroadcast().numpy(), np.nan, values)
        found = summary(values, read.which, tuple(range(-len(axes.points), 0)))
        return self._input(read, View.of(found).broadcast(view.shape), ())

    def run(self, make_x: Callable[[_Tracer], Any]) -> tuple[Binding, Columns]:
        axes, (names, _, function) = self._intake.axes, self._model

        def x_from(read: Reader) -> Any:
            self._read = read
            return make_x(self)

        grid = (axes.length + self._extra_points,) if self._extra_points else axes.points
        binding = trace_model(function, len(names), x_from, grid, self._substitute, self._intake.is_complex)
        shape = binding.shapes[-1]
        if shape != grid and not self._extra_points and not self._share(binding, np.broadcast_to(0, shape)):
            raise ValueError(f"the model returns shape {shape}, but one fit's points have shape {axes.points}.")
        columns = [("x", view) for view in self._views.values()] + self._masks
        for k, array in enumerate(binding.arrays):
            if ("array", k) not in binding.expression:
                array = binding.arrays[k] = np.zeros(())
            elif self._intake.grouping is not None:
                raise TraceError("with groups, a model cannot capture an array. Pass it as another predictor in x.")
            if (view := self._share(binding, array)) is None:
                raise TraceError(
                    f"the model uses an array of shape {array.shape}, but one fit's points are {axes.points}."
                )
            columns.append(("array", view))
        return binding, columns

    def _share(self, binding: Binding, array: np.ndarray) -> View | None:
        axes = self._intake.axes
        grids = [shape for shape in binding.reshaped if len(shape) > 1]
        if any(math.prod(shape) != axes.length for shape in binding.reshaped) or len(grids) > 1:
            raise TraceError(
                "the model reshapes its values in a way that manyfit cannot follow. Only flatten the result."
            )
        if grids and array.size != axes.length:
            array = np.broadcast_to(array, grids[0])
        return axes.share(self._intake.take(array, "an array that the model uses").view)


def bind(intake: Intake, model: Signature, x: Any, given: Mapping[str, Any]) -> tuple[Binding, Columns, list[np.dtype]]:
    """The traced model, its columns, and the types of its x. `given` is as `Prober` takes it.

    `TraceError` says that the model cannot be compiled. Any other error is the caller's, the function's own, or ours.
    """
    keys = model.function.predictors if isinstance(model.function, FormulaFunction) else None
    prober = Prober(model, x, given)
    try:
        named = {} if x is None else predictors.unpacked(x, keys)
        taken = {key: intake.call.take(part, "x" if key is None else f"x[{key!r}]") for key, part in named.items()}
    except (TypeError, ValueError) as unread:
        if not prober.fingerprint or not _runs(intake, prober, [x], unread):
            raise
        raise TraceError(f"x is no array of numbers, nor a tuple, mapping or table of such: {unread}") from None

    def symbolic(substitute: int, extra_points: int = 0) -> tuple[Binding, Columns]:
        if any(each.view.dtype.kind == "c" for each in taken.values()):
            raise TraceError("x is complex and differs between fits. Pass its two parts as a tuple.")
        new_tracer = functools.partial(_Tracer, intake, model, substitute, extra_points)
        if None in taken and len(taken[None].view.shape) > len(intake.axes.points):
            with contextlib.suppress(Exception):  # any use of x but unpacking it fails, and is tried next
                stacked, columns = new_tracer().run(lambda tracer: _Stack(tracer, taken[None]))
                if stacked.reads:
                    return stacked._replace(form="stack"), columns

        def make_x(tracer: _Tracer) -> Any:
            return predictors.packed(x, {key: tracer.predictor(key, each) for key, each in taken.items()})

        return new_tracer().run(make_x)

    def with_traced_x(substitute: int) -> tuple[Binding, Columns]:
        binding, columns = symbolic(substitute)
        if predictors.reads_a_label(binding, x):
            raise TraceError("it indexes x by label. Pass x.to_numpy().")
        views = {key: view for (key, which), (_, view) in zip(binding.reads, columns, strict=False) if which is None}
        # A replay may leave the check out, unless the trace stands only on this very x.
        with contextlib.nullcontext() if substitute == LAST_RESORT else noting_reads():
            return prober.checked(binding, views, intake.axes.batch), columns

    def with_real_x(form: Callable[[Any], Any], substitute: int) -> tuple[Binding, Columns]:
        with np.errstate(all="ignore"):
            binding, columns = _Tracer(intake, model, substitute).run(lambda _: form(x))
        return prober.checked(binding._replace(form="real"), {}, (), form), columns + _missing_in(intake, taken)

    errors: list[Exception] = []
    order = ways(model.function, prober.fingerprint)

    def with_any_x(order: tuple[int, ...], errors: list[Exception]) -> tuple[Binding, Columns] | None:
        found = first_that_works(with_traced_x, order, errors)
        for form in predictors.real_forms(x) if found is None and _is_shared(intake, taken) else ():
            found = found or first_that_works(functools.partial(with_real_x, form), order, errors)
        return found

    if (found := with_any_x(order, errors) or with_any_x((LAST_RESORT,), [])) is None:
        error = _most_telling(errors, order, all(intake.axes.arrange(each.view) for each in taken.values()))
        if isinstance(error, TraceError) or not prober.fingerprint:
            raise error
        refusals = [each for each in (as_refusal(each, model.function) for each in (error, *errors[::-1])) if each]
        is_ours = as_refusal(error, None) is None and not isinstance(error, ValueError)
        if is_ours or not refusals or not _runs(intake, prober, _readings_of(intake, x, taken), error):
            raise error
        raise refusals[0] from (error if isinstance(refusals[0], Fault) else None)
    binding, columns = found
    if binding.may_raise and prober.has_one_start and given["fixed"] is None and _is_shared(intake, taken):
        with noting_reads():  # a replay's fits would fail, and send the call the long way
            prober.at_the_start(predictors.as_in_scipy(x))  # every fit would meet the function's error
    if intake.grouping is not None:
        longer = first_that_works(functools.partial(symbolic, extra_points=1), [binding.substitute], [])
        if longer is None or longer[0][:2] != binding[:2]:
            raise TraceError("with groups, a model cannot use the length of x. Pass it as another predictor.")
    return binding, columns, [taken[key].view.dtype for key, part in named.items() if type(part) not in (int, float)]


def _readings_of(intake: Intake, x: Any, taken: Mapping[Any, Input]) -> list[Any]:
    """One fit's x, as SciPy would pass it. An array with a row for each fit may also be a stack of predictors."""
    axes, parts = intake.axes, {}
    if all((view := axes.arrange(each.view)) is None or not axes.is_per_fit(view) for each in taken.values()):
        return [predictors.as_in_scipy(x)]
    for key, (view, _) in taken.items():
        arranged = axes.arrange(view)
        parts[key] = (view if arranged is None else arranged[(0,) * len(axes.batch)]).numpy()
    first = predictors.as_in_scipy(predictors.packed(x, parts))
    return [first, predictors.as_in_scipy(x)] if isinstance(x, np.ndarray) else [first]


def _runs(intake: Intake, prober: Prober, readings: list[Any], traced: Exception) -> bool:
    """Whether real values get past the error that stand-ins met. If they meet the like, that one is raised."""
    try:
        result = prober.at_the_start(readings[0])
    except Exception as error:
        with contextlib.suppress(Exception):
            if len(readings) > 1 and np.size(prober.at_the_start(readings[1])) == intake.axes.length:
                return True
        if as_refusal(traced, None) is None:
            return False
        if type(error) is type(traced):
            raise
        return True
    return as_refusal(traced, None) is not None or np.size(result) == intake.axes.length


def _most_telling(errors: list[Exception], order: tuple[bool, bool], x_fits: bool) -> Exception:
    """Of the errors with a traced x and then with each real one, two apiece."""
    if any(isinstance(error, Mismatch) for error in errors):
        refusals = [error for error in errors if isinstance(error, TraceError)]
        refusals[-1].is_final = any(each.is_final for each in refusals)
        return refusals[-1]
    last = errors[-2:][order.index(True)]
    return errors[order.index(False)] if isinstance(last, ValueError) and not x_fits else last


def _is_shared(intake: Intake, taken: Mapping[Any, Input]) -> bool:
    axes = intake.axes
    arranged = [axes.arrange(each.view) for each in taken.values()]
    return intake.grouping is None and not any(view and axes.is_per_fit(view) for view in arranged)


def _missing_in(intake: Intake, taken: Mapping[Any, Input]) -> Columns:
    """Masks for the points at which a real x is missing."""
    axes, columns = intake.axes, []
    for view, mask in taken.values():
        is_missing = np.isnan(predictors.concrete(view.numpy())) | (False if mask is None else mask.numpy())
        if is_missing.size > axes.length and axes.length in is_missing.shape:  # a matrix of predictors
            along = is_missing.shape.index(axes.length)
            is_missing = is_missing.any(tuple(axis for axis in range(is_missing.ndim) if axis != along))
        if is_missing.any() and (shared := axes.share(View.of(np.asarray(is_missing)))) is not None:
            columns.append(("mask", shared))
    return columns
