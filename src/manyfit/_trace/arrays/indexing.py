"""Indexing and reshaping a traced array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..refusals import TraceError
from ..stand_ins import SELECTION, StandIn, Traced
from .loops import Each
from .moves import by_position, in_shape, is_pinned, moved, part_of, written
from .unrolled import Unrolled


class Positions:
    """One entry of what `np.nonzero(mask)` returns. It is good only as an index, where it acts as the mask."""

    def __init__(self, mask: Traced, axis: int) -> None:
        self.recorder, self.mask, self.axis = mask.recorder, mask.copy(), axis
        self.shape = mask[mask].shape

    @property
    def size(self) -> int:
        return self.mask[self.mask].size

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TraceError("it computes with the positions at which a condition holds. Use np.where(condition, a, b).")

    __len__ = __getitem__ = __iter__ = __array__


def simplified(index: Any) -> Any:
    """With the mask for its positions, and real arrays for the stand-ins that have them."""
    items = index if isinstance(index, tuple) else (index,)
    if items and all(isinstance(item, Positions) for item in items):
        mask = items[0].mask
        if [(item.mask.place, item.axis) for item in items] == [(mask.place, axis) for axis in range(mask.ndim)]:
            return mask
    if len(items) == 1 and isinstance(items[0], StandIn):
        chosen: Any = items[0].as_traced() if isinstance(items[0], Unrolled) else items[0]
        return chosen if (real := chosen.recorder.constant(chosen)) is None else real
    return index


def is_basic(index: Any) -> bool:
    """So that NumPy would give a view."""
    items = index if isinstance(index, tuple) else (index,)
    return all(item is None or item is ... or isinstance(item, slice | int | np.integer) for item in items)


def indexed(array: Traced, index: Any) -> Any:
    r, index = array.recorder, simplified(index)
    if isinstance(index, Each) and index.takes_all_of(array):
        return Traced(r, array.place, (), array.is_truth)
    if isinstance(index, Traced):
        if not index.is_truth or index.shape != array.shape:
            raise by_position()
        return r.selected(array, index)
    if not r.is_model:
        raise by_position()
    if not is_basic(index):
        return moved(array, lambda values: values[index])
    shape = np.broadcast_to(0, array.shape)[index].shape
    steps = [item.step for item in (index if isinstance(index, tuple) else (index,)) if isinstance(item, slice)]
    if math.prod(shape) == math.prod(array.shape) and not any(steps):
        return reshaped(array, (shape,))
    return part_of(array, lambda values: values[index])


def assigned(array: Traced, index: Any, value: Any) -> Traced:
    r, index = array.recorder, simplified(index)
    value = r.lift(r.array_function(np.asarray, value) if isinstance(value, list | tuple) else value)
    if array.is_truth and not value.is_truth and r.is_model:
        value = value != 0
    if isinstance(index, Each) and index.takes_all_of(array):
        index = ...
    if isinstance(index, Traced):
        if value.shape not in ((), (1,), r.index(array, index).shape):
            raise TraceError("it assigns under one mask what was selected by another. Use np.where.")
        return r.apply("where", index, Traced(r, value.place, ()), array)
    is_whole = index is ... or (isinstance(index, slice) and index == slice(None))
    if is_whole and value.shape in ((), (1,), array.shape):
        return value
    if max((*array.shape, *value.shape)) >= SELECTION:
        raise TraceError("it assigns under one mask what was selected by another. Use np.where.")
    return written(array, index, value)


def reshaped(array: Traced, shape: Any) -> Any:
    r = array.recorder
    new = np.broadcast_to(0, array.shape).reshape(*shape).shape
    axes = tuple(axis for axis, n in enumerate(new) if n > 1)
    inner = tuple(new[axis] for axis in axes)
    gains_unit_axes = axes and len(new) > len(axes) and inner == tuple(n for n in array.shape if n > 1)
    if gains_unit_axes and new != array.shape and (array.size == r.points or is_pinned(array)):
        return Unrolled.around(in_shape(array, inner), axes, len(new))
    return array.alias(new) if new == array.shape else in_shape(array, new)
