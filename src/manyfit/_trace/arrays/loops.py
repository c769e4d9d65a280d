"""A loop over the points is run once, on a number that stands for each of them.

That is right if no turn depends on another. Where one does, the trace is not the function, which the check shows.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..complexes import Complex
from ..recorder import BaseRecorder
from ..refusals import ELEMENTWISE, TraceError
from ..stand_ins import SELECTION, StandIn, Traced
from .moves import FEW, LONGEST_AXIS, by_position, is_pinned


def _is_of_points(array: Any) -> bool:
    if not isinstance(array, Traced | Complex) or array.ndim != 1:
        return False
    return array.size > LONGEST_AXIS or FEW < array.size == array.recorder.points or is_pinned(array)


def any_point(array: Any) -> Any:
    if isinstance(array, Complex):
        return array.by_parts(any_point)
    return Traced(array.recorder, array.place, (), array.is_truth)


def iterate(array: Any) -> Iterator[Any]:
    r = array.recorder
    if not _is_of_points(array) and array.shape[0] <= LONGEST_AXIS:
        return (array[k] for k in range(array.shape[0]))
    if r.path is None or array.shape != (r.points,):
        raise TraceError(f"it loops over points, but each must stand alone. {ELEMENTWISE}")
    r.loops += 1
    return iter([any_point(array)])


class Each:
    """The index of a loop's first turn. Used on an array of the points it stands for all turns; else it is a number."""

    def __init__(self, recorder: BaseRecorder, first: int = 0, *, is_generic: bool = False) -> None:
        self.recorder, self._first = recorder, first
        self.is_generic, self.is_number = is_generic, False

    def takes_all_of(self, array: Traced) -> bool:
        if self.is_number or self._first or array.shape != (self.recorder.points,):
            return False
        self.recorder.loops += not self.is_generic
        self.is_generic = True
        return True

    def __index__(self) -> int:
        if self.is_generic:
            raise by_position()
        self.is_number = True
        return self._first

    __int__ = __hash__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(int(self))

    def __neg__(self) -> int:
        return -int(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(int(self), dtype)

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)


def _as_number(function: Callable[[Any, Any], Any], is_reflected: bool) -> Callable[[Each, Any], Any]:
    return lambda each, other: function(other, int(each)) if is_reflected else function(int(each), other)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Each, f"__{_name}__", _as_number(getattr(operator, _name), False))
    setattr(Each, f"__r{_name}__", _as_number(getattr(operator, _name), True))


class _Turns(Sequence[Any]):
    """`range(len(x))`."""

    def __init__(self, recorder: BaseRecorder) -> None:
        self._recorder, self._real = recorder, range(recorder.points)

    def __len__(self) -> int:
        return len(self._real)

    def __getitem__(self, index: Any) -> Any:
        return self._real[index]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._real, dtype)

    def __iter__(self) -> Iterator[Any]:
        yield (each := Each(self._recorder))
        if not each.is_generic:
            each.is_number = True
            yield from self._real[1:]


def _range(r: BaseRecorder, *args: Any) -> Any:
    real = range(*args)
    if real.stop >= SELECTION:
        raise by_position()
    return _Turns(r) if real == range(r.points) and r.points > 1 and r.has_traced_points else real


def _enumerate(r: BaseRecorder, iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[Any, Any]]:
    if isinstance(iterable, _Zipped) or _is_of_points(iterable):
        return ((Each(r, start, is_generic=True), item) for item in iterable)
    return enumerate(iterable, start)


class _Zipped(list[Any]):
    """The one turn of a loop over several arrays of the points."""


def _zip(r: BaseRecorder, *iterables: Any, strict: bool = False) -> Any:
    if not any(map(_is_of_points, iterables)):
        return zip(*iterables, strict=strict)
    arrays = [each if isinstance(each, StandIn) else r.lift(r.array_function(np.asarray, each)) for each in iterables]
    return _Zipped(zip(*arrays, strict=True))


BUILTINS: dict[str, Callable[..., Any]] = {"range": _range, "enumerate": _enumerate, "zip": _zip}
