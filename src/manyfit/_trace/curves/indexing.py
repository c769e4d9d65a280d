"""Indexing, assigning and reshaping, by substituting positions."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._expr.curves.steps import LARGEST_INTEGER
from ..arrays.indexing import Positions
from ..refusals import TraceError
from ..stand_ins import SELECTION, Shape, StandIn, Traced
from .stand_ins import (
    COMPUTED,
    Recorder,
    View,
    at,
    axes_of,
    broadcast,
    count_of,
    length_of,
    ravelled,
    static,
    unravelled,
)


class _Run(NamedTuple):
    start: int
    step: int
    length: int


def integer(r: Recorder, value: Any) -> int:
    """The step of something that counts or indexes."""
    return (
        r.graph.make("integer", r.lift(value).place)
        if isinstance(value, StandIn)
        else r.graph.whole(operator.index(value))
    )


def run_of(r: Recorder, start: int, stop: int, step: int) -> _Run:
    """As `range` has it."""
    g, sign = r.graph, 1 if step > 0 else -1
    span = g.make("most", g.sum((sign, stop), (-sign, start), plus=abs(step) - 1), g.whole(0))
    return _Run(start, step, length_of(g, g.make("quotient", span, g.whole(abs(step)))))


def _sliced(r: Recorder, item: slice, length: int) -> _Run:
    g, count, step = r.graph, count_of(r.graph, length), 1 if item.step is None else operator.index(item.step)
    limits = g.whole(-(step < 0)), g.sum((1, count), plus=-(step < 0))

    def bound(value: Any, otherwise: int) -> int:
        if value is None:
            return otherwise
        return g.make("least", g.make("most", g.make("wrapped", integer(r, value), count), limits[0]), limits[1])

    return run_of(r, bound(item.start, limits[step < 0]), bound(item.stop, limits[step > 0]), step)


def _items(r: Recorder, index: Any, ndim: int) -> list[Any]:
    """None, slices, and arrays of integers, real or traced; one that is not None for each axis."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or item is ... or isinstance(item, slice):
            items.append(item)
            continue
        item = r.gathered(item)
        if isinstance(item, Traced) and (real := r.constant(item)) is not None:
            item = real if item.is_truth else real.astype(int)
        if isinstance(item, Traced):
            if item.is_truth:
                raise TraceError("it selects along one axis by a condition on a parameter. Use np.where.")
            items.append(item)
        else:
            item = np.asarray(item)
            items += (
                np.nonzero(item)
                if item.dtype == bool
                else [item.astype(int, casting="same_kind" if item.size else "unsafe")]
            )
    spanned = sum(item is not None and item is not ... for item in items)
    if spanned > ndim:
        raise IndexError(f"too many indices for an array of {ndim} axes")
    gap = next((k for k, item in enumerate(items) if item is ...), len(items))
    return [*items[:gap], *[slice(None)] * (ndim - spanned), *items[gap + 1 :]]


def _position(r: Recorder, item: Any, length: int) -> Traced:
    """From the start."""
    g = r.graph
    if not isinstance(item, Traced):
        if length < SELECTION and item.size and not -length <= item.min() <= item.max() < length:
            raise IndexError(f"an index is out of bounds for an axis with size {length}")
        item = r.lift(item % length if 0 < length < SELECTION else item)
    return Traced(r, g.make("wrapped", integer(r, item), count_of(g, length)), item.shape)


def _is_basic(items: Sequence[Any]) -> bool:
    return not any(getattr(item, "shape", ()) for item in items)


def _read(array: Traced, items: Sequence[Any]) -> Traced:
    r, g, lengths = array.recorder, array.recorder.graph, iter(array.shape)
    parts: list[Any] = [
        None if item is None else (_sliced if isinstance(item, slice) else _position)(r, item, next(lengths))
        for item in items
    ]
    picks = [k for k, part in enumerate(parts) if isinstance(part, Traced)]
    picked = broadcast(*(parts[k].shape for k in picks))
    first = picks[0] if picks and picks[-1] - picks[0] < len(picks) else 0  # NumPy's rule for where their axes go
    others = [1 if part is None else part.length for part in parts if not isinstance(part, Traced)]
    shape = (*others[:first], *picked, *others[first:])
    axes = axes_of(g, shape)
    own, rest, indices = axes[first : first + len(picked)], iter(axes[:first] + axes[first + len(picked) :]), []
    for part in parts:
        if isinstance(part, Traced):
            indices.append(at(part, own))
        elif (axis := next(rest)) is not None and part is not None:
            indices.append(g.sum((1, part.start), (part.step, axis)))
    place = at(array, indices)
    for index, length in zip(indices, array.shape, strict=True):
        if not g.is_known[index] and 2 * g.limits(index)[1] > LARGEST_INTEGER and not g.is_integer(place):
            place = within(r, index, count_of(g, length), place, g.number(math.nan))  # the function would raise
    return Traced(r, place, shape, array.is_truth)


def within(r: Recorder, index: int, count: int, inside: int, outside: int) -> int:
    g = r.graph
    found = g.make("where", g.make("below", g.sum((1, index), (-1, count))), inside, outside)
    return g.make("where", g.make("below", index), outside, found)


def _as_mask(array: Traced, index: Any) -> Traced | None:
    """If it depends on parameters."""
    items = index if isinstance(index, tuple) else (index,)
    if items and all(isinstance(item, Positions) for item in items) and len(items) == items[0].mask.ndim:
        index = items[0].mask
    is_mask = isinstance(index, Traced) and index.is_truth and index.shape == array.shape != ()
    return index if is_mask and array.recorder.constant(index) is None else None


def indexed(array: Traced, index: Any) -> Traced:
    r = array.recorder
    if (mask := _as_mask(array, index)) is not None:
        return r.selected(array, mask)
    items = _items(r, index, array.ndim)
    if not _is_basic(items) or not any(item is None or isinstance(item, slice) for item in items):
        return _read(array, items)
    items = [item.copy() if isinstance(item, Traced) else item for item in items]
    return View(array, lambda base: _read(base, items), lambda base, value: _written(base, items, value), index)


def assigned(array: Traced, index: Any, value: Any) -> Traced:
    r = array.recorder
    if isinstance(value, View) and value.base is array and value.key is index:  # as `a[1:] += b` ends
        return array
    value = r.lift(r.gathered(value))
    if array.is_truth and not value.is_truth:
        value = value != 0
    if (mask := _as_mask(array, index)) is not None:
        if value.shape not in ((), (1,), r.selected(array, mask).shape):
            raise TraceError("it assigns under one mask what was selected by another. Use np.where.")
        return r.apply("where", mask, Traced(r, value.place, ()), array)
    if _is_basic(items := _items(r, index, array.ndim)):
        return _written(array, items, value)
    if any(isinstance(item, Traced) for item in items):
        raise TraceError("it assigns at an array of positions that depend on a parameter or on a loop's turn.")
    sources = np.full(static(array.shape), -1)
    sources[tuple(items)] = np.arange(math.prod(static(value.shape))).reshape(value.shape)
    return r.apply("where", sources >= 0, taken(value, np.maximum(sources, 0)), array)


def _written(array: Traced, items: Sequence[Any], value: Traced) -> Traced:
    r, g = array.recorder, array.recorder.graph
    axes, indices, shape = iter(zip(axes_of(g, array.shape), array.shape, strict=True)), [], []
    tests: list[tuple[int, int | None]] = []  # an index that must be zero, or below a count
    for item in items:
        if item is None:
            indices.append(g.whole(0))
            shape.append(1)
            continue
        axis, length = next(axes)
        if not isinstance(item, slice):
            tests.append((g.sum((1, axis), (-1, _position(r, item, length).place)), None))
            continue
        start, step, length = _sliced(r, item, length)
        distance = g.sum((np.sign(step).item(), axis), (-np.sign(step).item(), start))
        indices.append(g.make("quotient", distance, g.whole(abs(step))))
        shape.append(length)
        tests += [(g.make("modulo", distance, g.whole(abs(step))), None), (indices[-1], count_of(g, length))]
    broadcast(value.shape, tuple(shape))
    place = at(value, [g.whole(0)] * value.ndim + indices)
    place = place if g.is_integer(array.place) else g.real(place)
    for index, count in reversed(tests):
        if count is None:
            place = g.make("where", g.make("zero", index), place, array.place)
        else:
            place = within(r, index, count, place, array.place)
    return Traced(r, place, array.shape, array.is_truth)


def taken(array: Traced, flat: np.ndarray) -> Traced:
    """`array.ravel()[flat]`."""
    r = array.recorder
    indices = [r.lift(each).place for each in np.unravel_index(flat, static(array.shape))] if array.shape else []
    return Traced(r, at(array, indices), flat.shape, array.is_truth)


def _in_shape(array: Traced, shape: Shape) -> Traced:
    g = array.recorder.graph
    axes = axes_of(g, shape)
    if [n for n in shape if n != 1] == [n for n in array.shape if n != 1]:
        long = (axis for axis, n in zip(axes, shape, strict=True) if n != 1)
        indices = [g.whole(0) if n == 1 else next(long) for n in array.shape]
    else:
        indices = unravelled(g, ravelled(g, axes, shape), array.shape)
    return Traced(array.recorder, at(array, indices), shape, array.is_truth)


def reshaped(array: Traced, shape: Any) -> Traced:
    shape = shape[0] if len(shape) == 1 and np.ndim(shape[0]) else shape
    if max(array.shape, default=0) < SELECTION:
        shape = np.broadcast_to(0, array.shape).reshape(tuple(map(operator.index, shape))).shape
    elif sum(n != 1 for n in array.shape) == 1 and all(
        type(n) is int and (abs(n) == 1 or n >= COMPUTED) for n in shape
    ):
        shape = tuple(1 if n == 1 else max(array.shape) for n in shape)
    else:
        static(array.shape)
    if shape == array.shape:
        return array
    if not (shape and array.shape):
        return _in_shape(array, shape)
    return View(array, lambda base: _in_shape(base, shape), lambda base, value: _in_shape(value, base.shape), None)


def _in_order(array: Traced, order: Sequence[int]) -> Traced:
    shape = tuple(array.shape[k] for k in order)
    axes = axes_of(array.recorder.graph, shape)
    return Traced(array.recorder, at(array, [axes[k] for k in np.argsort(order)]), shape, array.is_truth)


def transposed(array: Traced, order: Sequence[int]) -> Traced:
    if list(order) == sorted(order):
        return array
    back = np.argsort(order).tolist()
    return View(array, lambda base: _in_order(base, order), lambda _, value: _in_order(value, back), None)
