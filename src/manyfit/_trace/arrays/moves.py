"""Slicing, transposing and the like commute with elementwise steps, so they are done to the captured arrays.

The points of a traced x cannot move. A model that moves them is traced again on the real x, if all fits share one.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._expr.graph import LEAVES, needed_for
from ..complexes import Complex
from ..identity import has_source
from ..recorder import BaseRecorder
from ..refusals import ELEMENTWISE, TraceError
from ..stand_ins import SELECTION, Shape, Traced

Move = Callable[[np.ndarray], Any]

FEW = 16  # values that may each take steps of their own
LONGEST_AXIS = 64  # that is written out
_MOST_MOVES = 1024
_MOST_WRITTEN_OUT = 1000  # steps of a loop that fills an array. A whole curve's loop compiles sooner, and runs faster.
_LARGEST_SHARED = 2**16


def by_position() -> TraceError:
    return TraceError(f"it indexes or loops over points, but each must stand alone. {ELEMENTWISE}")


def is_pinned(value: Any) -> bool:
    """Whether its points are those of a traced x, or of a selection."""
    if isinstance(value, Complex):
        return is_pinned(value.real) or is_pinned(value.imag)
    r = value.recorder
    return value.size >= SELECTION or (r.has_traced_points and any(r.inputs_of(value)))


def _leaf(r: BaseRecorder, array: np.ndarray) -> int:
    array = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    if array.dtype == bool and array.size and array.all() == array.any():
        return r.const(array.flat[0]).place
    if not 1 < array.size <= _LARGEST_SHARED:
        return r.lift(array).place
    if (key := (array.shape, array.dtype, array.tobytes())) not in r.moved:
        r.moved[key] = r.lift(array).place
    return r.moved[key]


def moved(value: Any, move: Move) -> Any:
    """What `move` would make of the real array. It must do nothing with the values but copy them."""
    if isinstance(value, Complex):
        return value.by_parts(lambda part: moved(part, move))
    r = value.recorder
    if is_pinned(value):
        raise by_position()
    shape = np.shape(move(np.broadcast_to(0.0, value.shape)))
    r.moves += 1
    r.point_reads += np.prod(shape) == 1 and (value.size > LONGEST_AXIS or FEW < value.size == r.points)
    if r.moves > _MOST_MOVES or r.point_reads > FEW:  # a recurrence, which must not be written out
        raise by_position()
    places: dict[int, int] = {}
    for old in needed_for(r.steps, value.place):
        name, *operands = r.steps[old]
        if name == "array":
            array = r.arrays[operands[0]]
            whole = array.reshape(value.shape) if array.size == value.size else np.broadcast_to(array, value.shape)
            places[old] = _leaf(r, np.asarray(move(whole)))
        elif name in LEAVES:
            places[old] = old
        elif name == "where" and (condition := r.steps[places[operands[0]]])[0] == "const":
            places[old] = places[operands[1 if condition[1] else 2]]
        else:
            places[old] = r.place((name, *(places[k] for k in operands)))
    return Traced(r, places[value.place], shape, value.is_truth)


def in_shape(value: Any, shape: Shape) -> Any:
    """The same values in the same order."""
    if value.shape == shape:
        return value
    if isinstance(value, Complex):
        return value.by_parts(lambda part: in_shape(part, shape))
    if value.size == 1:
        return Traced(value.recorder, value.place, shape, value.is_truth)
    r = value.recorder
    if not is_pinned(value):
        if value.size != r.points:
            return part_of(value, lambda array: array.reshape(shape))
        steps = (r.steps[place] for place in needed_for(r.steps, value.place))
        if any(step[0] == "array" and r.arrays[step[1]].size < value.size for step in steps):
            value.place = moved(value, np.array).place  # they broadcast to the old shape only
    return value.alias(shape)


def written(array: Traced, index: Any, value: Traced) -> Traced:
    """`array` with `value` at a real index."""
    r, chosen = array.recorder, np.zeros(array.shape, bool)
    chosen[index] = True

    def scatter(values: np.ndarray) -> np.ndarray:
        whole = np.full(array.shape, values.flat[0])  # elsewhere too the steps should be finite
        whole[index] = values
        return whole

    if not chosen.any():
        return array
    r.point_writes += value.size == 1 == chosen.sum() and array.size > FEW
    if r.point_writes > FEW and len(r.steps) > _MOST_WRITTEN_OUT and has_source():
        raise by_position()
    if chosen.all() and value.size in (1, array.size):
        order = np.arange(array.size).reshape(array.shape)
        if value.size == 1 or (value.shape == array.shape and np.array_equal(order[index], order)):
            return Traced(r, value.place, array.shape, value.is_truth)
    if value.size > 1:
        if is_pinned(value):
            raise TraceError("it assigns to part of an array by position. Use np.where(condition, a, b).")
        value = moved(value, scatter)
    return r.apply("where", chosen, Traced(r, value.place, ()), array)


class _Part(Traced):
    """A view of some of an array's points, or of all in another order."""

    __slots__ = ("__weakref__", "base", "move")
    base: Traced
    move: Move


def part_of(base: Any, move: Move) -> Any:
    if isinstance(base, Complex):
        return base.by_parts(lambda part: part_of(part, move))
    value = moved(base, move)
    if not value.shape:
        return value
    part = _Part(value.recorder, value.place, value.shape, value.is_truth)
    part.base, part.move = base, move
    base.recorder.parts.append(weakref.ref(part))
    return part


def propagate(changed: Traced, source: _Part | None = None) -> None:
    """Carry a change in place to the array that it is part of, and to its own parts."""
    r, aliases = changed.recorder, set(map(id, changed.views or [changed]))
    r.parts = [each for each in r.parts if each() is not None]
    for part in [each() for each in r.parts]:
        if part is None or part is source:
            continue
        if id(part) in aliases:
            target = part.base
            places = part.move(np.arange(target.size).reshape(target.shape))
            value = written(target, np.unravel_index(places, target.shape), part)
        elif id(part.base) in aliases:
            target, value = part, moved(part.base, part.move)
        else:
            continue
        for view in target.views or (target,):
            view.place = value.place
        propagate(target, part)
