"""Posing a model that cannot be compiled: how it reads x, whether it runs at all, and the columns that it needs."""

from __future__ import annotations

import contextlib
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...._arrays import View, to_numpy
from ...._arrays.intake import Input, filled, take
from ...._arrays.view import Shape
from ...kernels.spec import Options
from ...run.calling import HostModel, as_numbers, conformed
from ..intake import Columns, Intake
from ..parameters import Sources
from ..predictors import TracedModel
from ..probes import places_in
from ..signature import Signature
from .real_x import Maker, Reading, at_points, for_fits, leaves, most_axes, on_host, readings

_MOST_TRIED = 8  # fits, in search of one at whose start the model runs


class CalledModel(TracedModel):
    """What a fit remembers of a model that it called. `source` also says how that read x."""

    def __reduce__(self) -> tuple[Any, ...]:
        """The results travel even if the function cannot."""
        try:
            pickle.dumps(self.function)
        except (pickle.PicklingError, AttributeError, TypeError):
            return CalledModel, tuple(self._replace(function=None))
        return CalledModel, tuple(self)

    def __deepcopy__(self, _: Any) -> CalledModel:
        return self


def points_of(intake: Intake, fit: int) -> np.ndarray:
    """Of a group."""
    grouping = intake.grouping
    assert grouping is not None
    first, stop = grouping.edges[fit : fit + 2]
    return np.arange(first, stop) if grouping.order is None else grouping.order[first:stop]


def x_of_fits(intake: Intake, x: Any, reading: Reading) -> Callable[[int], tuple[Maker, Shape]]:
    axes = intake.axes
    if intake.grouping is None:
        of_fit = for_fits(x, reading, axes.batch, axes.of_points)
        return lambda fit: (of_fit(fit), axes.points)
    return lambda fit: (at_points(x, reading, places := points_of(intake, fit), axes.length), places.shape)


def some_starts(sources: Sources, options: Options, where: Any) -> list[tuple[int, np.ndarray]]:
    """A few fits that are to be fitted, each with its start. A guess counts as one."""
    intake, batch = sources.intake, sources.intake.batch
    fits = places_in(math.prod(batch), _MOST_TRIED)
    if where is not None:
        chosen = np.flatnonzero(np.nan_to_num(filled(Input(intake.per_fit(where, "where")))))
        fits = chosen[places_in(len(chosen), _MOST_TRIED)]

    def number(source: Any, fit: int) -> float:
        if source.kind != "table":
            return sources.shared(source, 1.0)
        place = map(int, np.unravel_index(fit, batch)) if batch else ()
        return float(filled(Input(sources.tables[source.table][(*place, source.place)])))

    found = []
    for fit in fits.tolist():
        row = np.array([number(source, fit) for source in options.start])
        if options.bounds:
            lower, upper = ([number(pair[side], fit) for pair in options.bounds] for side in (0, 1))
            row = np.clip(row, lower, upper)
        found += [(fit, row)] if np.isfinite(row).all() else []
    return found


def host_model(
    function: Callable[..., Any], x: Any, sources: Sources, options: Options, where: Any
) -> tuple[HostModel, Reading]:
    """By the first reading of `x`, which is `on_host`, that gives a value for each point. Else the function's error."""
    intake, starts = sources.intake, some_starts(sources, options, where)
    ways = readings(x, intake.axes.batch, intake.axes.of_points)
    errors, broadcasting = list[Exception](), list[tuple[HostModel, Reading]]()
    for reading in ways if starts else ():
        of_fit = x_of_fits(intake, x, reading)
        for fit, row in starts:
            make_x, shape = of_fit(fit)
            try:
                with np.errstate(all="ignore"):
                    values = as_numbers(function(make_x(), *row))
                if values.ndim == 1 and values.size not in (1, math.prod(shape)) and values.size in intake.axes.batch:
                    raise intake.axes.mismatch("the model's result", values.shape)
                first = {(fit, row.tobytes()): conformed(values, shape, intake.is_complex).copy()}
                if not intake.is_complex and np.any(abs(values.imag) > 0):
                    raise TypeError("the model gives complex values, but y is real. Return their real part or abs().")
            except Exception as error:
                errors.append(error)
                continue
            epsilon = np.finfo(values.dtype if values.dtype.kind in "fc" else float).eps
            found = HostModel(function, of_fit, intake.is_complex, float(epsilon), first), reading
            if values.size == math.prod(shape):
                return found
            broadcasting.append(found)
            break
    if errors and not broadcasting and not any(source.kind == "prepared" for source in options.start):
        raise errors[0]
    untried = HostModel(function, x_of_fits(intake, x, ways[0]), intake.is_complex, float(np.finfo(float).eps))
    return broadcasting[0] if broadcasting else (untried, ways[0])


def _predictors(x: Any, reading: Reading) -> Sequence[Any]:
    return [part for _, part in x.items()] if hasattr(x, "columns") else leaves(tuple(x) if reading.has_rows else x)


def _columns(intake: Intake, x: Any, reading: Reading) -> Columns:
    """Each point's number within its fit, and masks for the points at which x is missing."""
    axes, numbers = intake.axes, np.arange(intake.axes.length)
    if (grouping := intake.grouping) is not None:
        numbers -= np.repeat(grouping.edges[:-1], np.diff(grouping.edges))
        if grouping.order is not None:
            numbers[grouping.order] = numbers.copy()
    columns = [("array", View.of(numbers.reshape(axes.points)).broadcast(axes.batch + axes.points))]
    for part in _predictors(x, reading):
        with contextlib.suppress(TypeError, ValueError):  # it is no array of numbers
            is_missing = np.asarray(np.isnan(to_numpy(part, "x")))
            if not is_missing.any() or not is_missing.ndim:
                continue
            if not reading.is_per_fit and is_missing.size > axes.length and axes.length in is_missing.shape:
                along = is_missing.shape.index(axes.length)
                is_missing = np.moveaxis(is_missing, along, -1).reshape(-1, axes.length).sum(axis=0) > 0
            if (mask := axes.arrange(View.of(is_missing))) is not None:
                columns.append(("mask", mask))
    return columns


def posed(
    model: Signature, x: Any, sources: Sources, options: Options, given: Mapping[str, Any], along: Shape, grid: Any
) -> tuple[HostModel, Reading, Columns, CalledModel]:
    """`along` are the axes of the points, and `grid` their shape if x was None."""
    intake, x = sources.intake, on_host(x)
    host, reading = host_model(model.function, x, sources, options, given.get("tried", given["where"]))
    source = {"x": "host", "reading": list(reading), "x_axes": most_axes(x), "points": list(intake.axes.points)}
    kept = CalledModel(None, model.function, along, intake.is_complex, grid, source)
    host = replace(host, jacobian=given.get("jac"), epsilon=max(host.epsilon, given.get("noise") or 0))
    return host, reading, _columns(intake, x, reading), kept


def types_of(x: Any) -> list[np.dtype]:
    """Of the user's x, which have a say in the type of the results."""
    types = []
    for part in _predictors(x, Reading()):
        with contextlib.suppress(TypeError, ValueError):
            types += [] if part is None or type(part) in (int, float) else [take(part, "x").view.dtype]
    return types
