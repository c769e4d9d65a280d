"""Python's sequences and NumPy's real arrays, where they meet stand-ins."""

from __future__ import annotations

from typing import Any

import numpy as np

from .stand_ins import StandIn


def first_traced(values: Any) -> StandIn | None:
    """In a list or a tuple, which may be nested."""
    if isinstance(values, list | tuple):
        for value in values:
            if (
                type(value) is not float
                and (found := value if isinstance(value, StandIn) else first_traced(value)) is not None
            ):
                return found
    return None


def holds_traced(values: Any) -> bool:
    return first_traced(values) is not None


def _product(function: Any, left: Any, right: Any) -> Any:
    traced = first_traced([left, right])
    if traced is None:
        return function(left, right)
    return traced.recorder.array_function(function, left, right)


class Watched(np.ndarray):
    """A real array that notices when it is multiplied with a list of parameters, or indexed by a stand-in."""

    def __matmul__(self, other: Any) -> Any:
        return _product(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(np.matmul, other, self)

    def dot(self, other: Any, out: Any = None) -> Any:  # type: ignore[override]
        return _product(np.dot, self, other) if out is None else super().dot(other, out)

    def __getitem__(self, index: Any) -> Any:
        traced = None if type(index) is int else first_traced([index])
        if traced is not None and (found := traced.recorder.looked_up(self, index)) is not None:
            return found
        first = index[0] if type(index) is tuple and index else index
        recorder = None if type(first) is int else getattr(first, "recorder", None)
        if recorder is None or (hasattr(first, "is_generic") and self.shape != (recorder.points,)):
            return super().__getitem__(index)
        return (recorder.lift(self) if self.dtype.kind != "c" else recorder.compute("positive", self))[index]


class Rows(np.lib.mixins.NDArrayOperatorsMixin, tuple[Any, ...]):  # type: ignore[misc]
    """The predictors of SciPy's (k, n) array. They are a tuple until something is asked that only an array does."""

    def _array(self) -> Any:
        traced = first_traced(self)
        return np.array(tuple(self)) if traced is None else traced.recorder.array_function(np.asarray, tuple(self))

    def __getitem__(self, index: Any) -> Any:
        row, *rest = index if isinstance(index, tuple) else (index,)
        if not isinstance(row, int | np.integer) or not all(part is ... or part == slice(None) for part in rest):
            return self._array()[index]
        return tuple.__getitem__(self, row)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        return getattr(self._array(), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        options.pop("out", None)
        operands = tuple(each._array() if isinstance(each, Rows) else each for each in operands)
        return getattr(ufunc, method)(*operands, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return function(*(each._array() if isinstance(each, Rows) else each for each in args), **options)
