"""Short vectors of traced values, such as `np.array(params)`, and their products with real matrices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .complexes import Complex
from .recorder import Traced
from .refusals import TraceError

_USES = "A vector of parameters can be indexed, summed, changed elementwise, or multiplied with a matrix."


def holds_traced(values: Any) -> bool:
    return isinstance(values, list | tuple | Vector) and any(isinstance(v, Traced | Complex) for v in values)


def _product(left: Any, right: Any) -> Any:
    """`left @ right`, where one side is a vector of traced values."""
    if not isinstance(left, Vector | list | tuple):
        left = np.moveaxis(np.asarray(left), -1, 0)
    elif not isinstance(right, Vector | list | tuple):
        right = np.asarray(right)
        right = np.moveaxis(right, -2, 0) if right.ndim > 2 else right
    elif holds_traced(left) and any(getattr(entry, "shape", ()) for entry in left):
        raise TraceError("it multiplies a matrix of traced rows from the right. Put the vector first.")
    if len(left) != len(right):
        raise ValueError(f"a product's sizes differ: {len(left)} and {len(right)}.")
    return functools.reduce(operator.add, map(operator.mul, left, right))


def _elementwise(function: Callable[..., Any], *operands: Any) -> Vector:
    size = max(len(each) for each in operands if isinstance(each, Vector))
    columns = []
    for each in operands:
        shape = (len(each),) if isinstance(each, Vector | list | tuple) else getattr(each, "shape", ())
        if shape not in ((), (size,)) or (shape and isinstance(each, Traced)):
            raise TraceError(f"it broadcasts a vector of parameters against an array. {_USES}")
        columns.append(each if shape else [each] * size)
    return Vector(map(function, *columns))


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Any, Any], Any], ...]:
    return (lambda a, b: _elementwise(function, a, b)), (lambda a, b: _elementwise(function, b, a))


class Vector:
    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = list(entries)

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __pow__, __rpow__ = _operators(operator.pow)
    __matmul__ = dot = _product

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)

    def __neg__(self) -> Vector:
        return self * -1

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer | slice):
            raise TraceError(f"it indexes a vector of parameters with {type(index).__name__}. {_USES}")
        return Vector(self._entries[index]) if isinstance(index, slice) else self._entries[index]

    def sum(self, axis: int | None = None) -> Any:
        if axis != 0 and any(getattr(entry, "shape", ()) for entry in self):
            raise TraceError("it mixes points, but each must stand alone. To add up curves, pass axis=0.")
        return functools.reduce(operator.add, self)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TraceError(f"it needs a vector of parameters as a real array. {_USES}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TraceError(f"it uses {ufunc.__name__} in a way that cannot be traced. {_USES}")
        return _product(*operands) if ufunc is np.matmul else _elementwise(ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.dot, np.sum):
            return (_product if function is np.dot else Vector.sum)(*args, **options)
        if function in (np.stack, np.vstack) and len(args) == 1 and not options:
            return self
        traced = next(entry for entry in self if isinstance(entry, Traced))
        args = [list(arg) if isinstance(arg, Vector) else arg for arg in args]
        return traced.__array_function__(function, types, args, options)


class Watched(np.ndarray):
    """A real array that notices when it is multiplied with a list of parameters."""

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other) if holds_traced(other) else super().__matmul__(other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self) if holds_traced(other) else super().__rmatmul__(other)

    def dot(self, other: Any, out: Any = None) -> Any:  # type: ignore[override]
        return _product(self, other) if holds_traced(other) else super().dot(other, out)
