"""Arrays whose short axes are written out, such as `np.array(params)` and `x[:, None] / lifetimes`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..complexes import Complex, as_complex
from ..recorder import BaseRecorder
from ..refusals import TraceError
from ..stand_ins import Shape, StandIn, Traced
from ..vectors import Watched, holds_traced
from .moves import FEW, LONGEST_AXIS, by_position, in_shape, is_pinned, moved, written

_MOST_ENTRIES = 1024


def objects(values: Iterable[Any], shape: Shape) -> np.ndarray:
    return np.fromiter(values, object).reshape(shape)


def copy_of(entry: Any) -> Any:
    return entry.copy() if isinstance(entry, StandIn) else entry


def traced(r: BaseRecorder, value: Any, shape: Shape | None = None) -> Any:
    """As a `Traced` or a `Complex`, broadcast to a shape."""
    value = value.as_traced() if isinstance(value, Unrolled) else value
    value = as_complex(r, value) if np.iscomplexobj(value) else r.lift(value)
    if shape is None or shape == value.shape:
        return value
    if isinstance(value, Complex):
        return value.by_parts(lambda part: traced(r, part, shape))
    if value.size > 1:
        return moved(value, lambda array: np.broadcast_to(array, shape))
    return Traced(r, value.place, shape, value.is_truth)


class Unrolled(StandIn, np.lib.mixins.NDArrayOperatorsMixin):
    """`entries` is an array of objects, of length one along the `axes` that each entry carries in itself.

    Without such axes the entries are numbers, real or traced. With them each is a stand-in of the `inner` shape.
    Views share their entries.
    """

    def __init__(self, recorder: BaseRecorder, entries: np.ndarray, axes: Shape = (), inner: Shape = ()) -> None:
        self.recorder, self.entries, self.axes, self.inner = recorder, entries, axes, inner
        lengths = dict(zip(axes, inner, strict=True))
        self.shape = tuple(lengths.get(axis, n) for axis, n in enumerate(entries.shape))

    @staticmethod
    def of(r: BaseRecorder, entries: np.ndarray, axes: Shape = (), inner: Shape = ()) -> Any:
        """The one entry itself, if that carries all axes."""
        if axes:
            entries = objects((traced(r, entry, inner) for entry in entries.flat), entries.shape)
        return entries.flat[0] if entries.ndim == len(axes) else Unrolled(r, entries, axes, inner)

    @staticmethod
    def around(entry: Any, axes: Shape, ndim: int) -> Any:
        return Unrolled.of(entry.recorder, objects([entry], (1,) * ndim), axes, entry.shape)

    def each(self, function: Callable[[Any], Any]) -> Any:
        return Unrolled.of(
            self.recorder, objects(map(function, self.entries.flat), self.entries.shape), self.axes, self.inner
        )

    def real_array(self) -> np.ndarray | None:
        """If no entry is traced."""
        is_real = not any(isinstance(entry, StandIn) for entry in self.entries.flat)
        return np.array(self.entries.tolist()).reshape(self.shape).view(Watched) if is_real else None

    def as_traced(self) -> Any:
        """One `Traced` or `Complex`, which chooses among the entries by position."""
        r = self.recorder
        if (real := self.real_array()) is not None:
            return traced(r, real)
        if self.entries.size == 1:
            return in_shape(traced(r, self.entries.flat[0]), self.shape)
        if self.entries.size > FEW:
            raise by_position()
        if self.dtype.kind == "c":
            return Complex(self.real.as_traced(), self.imag.as_traced())
        whole = traced(r, r.const(0), self.shape)
        for index, entry in np.ndenumerate(self.entries):
            place = tuple(slice(None) if axis in self.axes else k for axis, k in enumerate(index))
            whole = written(whole, place, r.lift(entry))
        whole.is_truth = self.dtype == bool
        return whole

    @property
    def dtype(self) -> np.dtype:
        kinds = {
            entry.dtype.kind if isinstance(entry, StandIn) else np.dtype(type(entry)).kind
            for entry in self.entries.flat
        }
        return np.dtype(complex if "c" in kinds else bool if kinds == {"b"} else float)

    @property
    def real(self) -> Any:
        return self.each(lambda entry: entry.real)

    @property
    def imag(self) -> Any:
        return self.each(lambda entry: entry.imag)

    def copy(self) -> Any:
        return self.each(copy_of)

    def astype(self, dtype: Any, **options: Any) -> Any:
        if (real := self.real_array()) is not None and np.dtype(dtype).kind not in "fc":
            return real.astype(dtype)
        return self.each(
            lambda entry: entry.astype(dtype) if isinstance(entry, StandIn) else np.array(entry, dtype).item()
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if (real := self.real_array()) is None:
            raise TraceError("it passes an array of parameters to a function that needs a real one.")
        return np.asarray(real, dtype)

    def __bool__(self) -> bool:
        return bool(self.item() if self.size == 1 else self.as_traced())

    def __iter__(self) -> Iterator[Any]:
        if 0 in self.axes and self.shape[0] > FEW:
            raise by_position()
        return (self[k] for k in range(self.shape[0]))

    def sort(self, axis: int = -1) -> None:
        self[...] = np.sort(self, axis)  # type: ignore[call-overload]

    def _split(self, index: Any) -> tuple[tuple[Any, ...], tuple[Any, ...], Shape]:
        """The index among the entries, that within each, and the axes that they carry afterwards."""
        items = index if isinstance(index, tuple) else (index,)
        if not self.axes:
            return tuple(_decided(item) for item in items), (), ()
        spanned = sum(item is not None and item is not ... for item in items)
        at = next((k for k, item in enumerate(items) if item is ...), len(items))
        items = (*items[:at], *[slice(None)] * (self.ndim - spanned), *items[at + 1 :])
        arrays = [item for item in items if (hasattr(item, "shape") and item.shape) or isinstance(item, list)]
        is_int = [hasattr(type(item), "__index__") and not getattr(item, "shape", ()) for item in items]
        if (
            spanned > self.ndim
            or len(arrays) > 1
            or (arrays and (any(is_int) or np.ndim(arrays[0]) > 1) and self.ndim > 2)
        ):
            raise by_position()
        outer, inner, axes, old = [], [], [], 0
        for item, is_dropped, new in zip(items, is_int, np.cumsum([0, *np.logical_not(is_int)]), strict=False):
            if item is not None and old in self.axes:
                inner.append(item)
                axes += [] if is_dropped else [int(new)]
                outer.append(0 if is_dropped else slice(None))
            else:
                outer.append(_decided(item))
            old += item is not None
        return tuple(outer), tuple(inner), tuple(axes)

    def __getitem__(self, index: Any) -> Any:
        if not self.axes and (found := self.recorder.looked_up(self, index)) is not None:
            return found
        outer, inner, axes = self._split(index)
        entries = self.entries[outer if any(item is ... for item in outer) else (*outer, ...)]  # always an array
        if all(isinstance(item, slice) and item == slice(None) for item in inner):
            if not np.may_share_memory(entries, self.entries):
                entries = objects(map(copy_of, entries.flat), entries.shape)
            return entries.flat[0] if entries.ndim == len(axes) else Unrolled(self.recorder, entries, axes, self.inner)
        parts = [entry[inner[0] if len(inner) == 1 else inner] for entry in entries.flat]
        return Unrolled.of(self.recorder, objects(parts, entries.shape), axes, parts[0].shape)

    def __setitem__(self, index: Any, value: Any) -> None:
        r = self.recorder
        if not self.axes and isinstance(index, Unrolled) and index.shape == self.shape and not np.ndim(value):
            self[...] = np.where(index, value, self)  # type: ignore[call-overload]
            return
        outer, inner, axes = self._split(index)
        places = np.arange(self.entries.size).reshape(self.entries.shape)[outer]
        values = np.broadcast_to(entries_of(r, as_array(r, value), places.ndim, axes), places.shape)
        for place, entry in zip(np.ravel(places), list(map(copy_of, values.flat)), strict=True):
            if self.axes:
                self.entries.flat[place][inner[0] if len(inner) == 1 else inner] = entry
            else:
                self.entries[np.unravel_index(place, self.shape)] = entry

    def overwrite(self, value: Any) -> None:
        self[...] = value

    def permuted(self, order: Sequence[int]) -> Any:
        axes = [order.index(axis) for axis in self.axes]
        if axes != sorted(axes):
            return np.transpose(self.as_traced(), order)
        return Unrolled(self.recorder, self.entries.transpose(order), tuple(axes), self.inner)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        r = self.recorder
        if order != "C":
            return self.T.reshape(np.atleast_1d(*shape if len(shape) == 1 else (shape,))[::-1]).T
        new = np.broadcast_to(0, self.shape).reshape(*shape).shape
        if not self.axes:
            return Unrolled.of(r, self.entries.reshape(new))
        # The carried axes must be a run in both shapes, with as many entries before it.
        before, first, last = math.prod(self.shape[: self.axes[0]]), self.axes[0], self.axes[-1]
        axes = tuple(
            k for k, n in enumerate(new) if n > 1 and before <= math.prod(new[:k]) < before * math.prod(self.inner)
        )
        inner = tuple(new[axis] for axis in axes)
        is_run = math.prod(self.shape[first : last + 1]) == math.prod(self.inner) == math.prod(inner)
        if not (is_run and math.prod(new[: axes[0]]) == before):
            return self.as_traced().reshape(new)
        outer = tuple(1 if axis in axes else n for axis, n in enumerate(new))
        return Unrolled.of(r, objects((in_shape(entry, inner) for entry in self.entries.flat), outer), axes, inner)


def _decided(index: Any) -> Any:
    """A mask of parameters picks entries on each path."""
    if isinstance(index, StandIn) and index.dtype == bool and index.size <= FEW:
        return np.array([bool(entry) for entry in index.ravel()]).reshape(index.shape)
    return index


def as_array(r: BaseRecorder, value: Any) -> Any:
    """A stand-in or a real array, for a list too."""
    if holds_traced(value):
        return stacked(r, value, 0)
    return value if isinstance(value, StandIn) else np.asarray(value)


def carried_axes(r: BaseRecorder, values: Sequence[Any], shape: Shape, but: int | None = None) -> Shape:
    """Those of `shape` that are not to be written out: the points', or else any that are long and nobody has."""
    unrolled, has_own = {but}, False
    for value in values:
        padding = len(shape) - value.ndim
        own = [axis for axis, n in enumerate(value.shape) if n > 1] if isinstance(value, StandIn) else []
        if isinstance(value, Unrolled):
            unrolled |= {axis + padding for axis in own if axis not in value.axes}
            own, value = list(value.axes), value.entries.flat[0] if value.size else None
        if own and (value.size == r.points or is_pinned(value)):
            return tuple(axis + padding for axis in own if axis + padding != but)
        has_own = has_own or bool(own)
    rest = tuple(axis for axis, n in enumerate(shape) if n > 1 and axis not in unrolled)
    size = math.prod(shape[axis] for axis in rest)
    return rest if has_own or size > FEW or size == r.points else ()


def entries_of(r: BaseRecorder, value: Any, ndim: int, axes: Shape) -> np.ndarray:
    """Its `Unrolled.entries` if it had `ndim` axes and carried these; but an entry need only broadcast along them."""
    padding = ndim - value.ndim
    if padding < 0:
        return entries_of(r, value.reshape(value.shape[-padding:]), ndim, axes)
    if isinstance(value, Unrolled):
        entries = value.entries[(None,) * padding]
        if tuple(axis + padding for axis in value.axes) in ((), axes) and all(entries.shape[k] == 1 for k in axes):
            return entries
        value = value.as_traced()
    outer = tuple(1 if axis in axes else n for axis, n in enumerate((1,) * padding + value.shape))
    if (max(outer, default=0) > LONGEST_AXIS and isinstance(value, StandIn)) or math.prod(outer) > _MOST_ENTRIES:
        raise by_position()

    def entry(index: Shape) -> Any:
        key = tuple(slice(None) if axis in axes else k for axis, k in enumerate(index))[padding:]
        if not isinstance(value, StandIn):
            return value[key].item() if value[key].size == 1 else value[key]
        if math.prod(outer) > 1:
            return moved(value, lambda array: array[key])
        return in_shape(value, () if value.size == 1 else np.broadcast_to(0, value.shape)[key].shape)

    return objects(map(entry, np.ndindex(outer)), outer)


def elementwise(r: BaseRecorder, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """The function of each entry. None stays None."""
    values = [np.array(None) if each is None else as_array(r, each) for each in operands]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    axes = carried_axes(r, values, shape)
    columns = np.broadcast_arrays(*(entries_of(r, value, len(shape), axes) for value in values))
    entries = objects(map(function, *(column.flat for column in columns)), columns[0].shape)
    return Unrolled.of(r, entries, axes, tuple(shape[axis] for axis in axes))


def stacked(r: BaseRecorder, values: Sequence[Any], axis: int) -> Any:
    arrays = [as_array(r, each) for each in values]
    if len({each.shape for each in arrays}) > 1:
        raise ValueError(f"arrays of the shapes {', '.join(str(each.shape) for each in arrays)} cannot be stacked.")
    shape = arrays[0].shape
    axes, axis = carried_axes(r, arrays, shape), np.lib.array_utils.normalize_axis_index(axis, len(shape) + 1)
    entries = np.stack([entries_of(r, each, len(shape), axes) for each in arrays], axis)
    entries = objects(map(copy_of, entries.flat), entries.shape)
    return Unrolled.of(r, entries, tuple(k + (k >= axis) for k in axes), tuple(shape[k] for k in axes))
