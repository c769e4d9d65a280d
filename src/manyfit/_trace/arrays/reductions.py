"""Sums and products along short axes, and the linear algebra that is made of them."""

from __future__ import annotations

import functools
import operator
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from ..recorder import BaseRecorder
from ..refusals import TraceError, mixes_points
from ..stand_ins import Traced
from .moves import FEW, LONGEST_AXIS, is_pinned
from .unrolled import Unrolled, as_array, carried_axes, copy_of, entries_of, objects

_LARGEST_MATRIX = 4  # that is inverted, by cofactors


def along(r: BaseRecorder, a: Any, axis: int, function: Callable[[list[Any]], list[Any]], name: str) -> Any:
    """Replace each line of entries along an axis by a function of it."""
    axis = np.lib.array_utils.normalize_axis_index(axis, a.ndim)
    if isinstance(a, Unrolled) and axis in a.axes:
        if is_pinned(a.entries.flat[0]) or a.shape[axis] > FEW:
            raise mixes_points(name)
        a = a.as_traced()
    if not isinstance(a, Unrolled) and (length := a.shape[axis]) > 1:
        is_of_points = (length > FEW and r.points in (length, a.size)) or (length > FEW and length == a.size)
        if is_of_points or length > LONGEST_AXIS or is_pinned(a):
            raise mixes_points(name)
    axes = a.axes if isinstance(a, Unrolled) else carried_axes(r, [a], a.shape, but=axis)
    entries = np.moveaxis(entries_of(r, a, a.ndim, axes), axis, -1)
    lines = [function(list(entries[index])) for index in np.ndindex(entries.shape[:-1])]
    results = objects((copy_of(entry) for line in lines for entry in line), (*entries.shape[:-1], -1))
    return Unrolled.of(r, np.moveaxis(results, -1, axis), axes, tuple(a.shape[k] for k in axes))


def reduction(combine: Callable[[Any, Any], Any], name: str, empty: Any = None) -> Callable[..., Any]:
    def reduce(r: BaseRecorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        a = as_array(r, a)
        if a.dtype == bool and name in ("sum", "prod"):
            a = a.astype(float)
        axes = np.lib.array_utils.normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        shape = tuple(1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes)
        for k in axes:
            a = along(r, a, k, lambda line: [functools.reduce(combine, line) if line else empty], name)
        return a.reshape(shape)

    return reduce


total = reduction(operator.add, "sum", 0.0)


def mean(r: BaseRecorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = as_array(r, a)
    summed = total(r, a, axis, keepdims=keepdims)
    return summed / (a.size // np.size(summed))


def truth(is_all: bool) -> Callable[..., Any]:
    fold = reduction(np.logical_and if is_all else np.logical_or, "any or all", is_all)

    def reduce(r: BaseRecorder, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        a = as_array(r, a)
        a = a if a.dtype == bool else a != 0
        if axis is None and r.is_model and isinstance(a, Unrolled) and a.axes:
            return (all if is_all else any)(reduce(r, entry) for entry in a.entries.flat)
        if axis is None and r.is_model and isinstance(a, Traced) and a.size > 1 and (a.size > FEW or is_pinned(a)):
            return not r.decide(~a) if is_all else r.decide(a)
        return fold(r, a, axis, keepdims=keepdims)

    return reduce


def running(combine: Callable[[Any, Any], Any], name: str) -> Callable[..., Any]:
    def accumulate(r: BaseRecorder, a: Any, axis: int | None = None) -> Any:
        a = as_array(r, a)
        return along(r, a.ravel() if axis is None else a, axis or 0, lambda line: _accumulated(combine, line), name)

    return accumulate


def _accumulated(combine: Callable[[Any, Any], Any], line: list[Any]) -> list[Any]:
    if len(line) > FEW:
        raise mixes_points("a running total")
    return [functools.reduce(combine, line[: k + 1]) for k in range(len(line))]


def _sorted(line: list[Any]) -> list[Any]:
    for end in range(1, len(line)):
        for k in range(end, 0, -1):
            line[k - 1], line[k] = np.fmin(line[k - 1], line[k]), np.maximum(line[k - 1], line[k])
    return line


def sort(r: BaseRecorder, a: Any, axis: int = -1) -> Any:
    return along(r, as_array(r, a), axis, _sorted, "sort")


def by_comparing(choose: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Positions among a few parameters, which are plain integers on each path."""

    def positions(r: BaseRecorder, a: Any) -> Any:
        a = as_array(r, a)
        if not isinstance(a, Unrolled) or a.axes or a.ndim != 1:
            raise mixes_points(name)
        return np.array(choose(range(len(a)), key=a.__getitem__))[()]

    return positions


def einsum(r: BaseRecorder, subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if "." in subscripts or any(len(set(term)) < len(term) for term in terms):
        raise TraceError("it uses einsum with an ellipsis or a diagonal. Name each axis of an operand once.")
    output = (
        output if arrow else "".join(sorted(letter for letter in inputs if inputs.count(letter) == 1 and letter != ","))
    )
    letters = output + "".join(dict.fromkeys(letter for letter in inputs if letter not in output + ","))
    factors, lengths = [], dict[str, int]()
    for term, operand in zip(terms, operands, strict=True):
        operand = as_array(r, operand)
        for letter, length in zip(term, operand.shape, strict=True):
            if lengths.setdefault(letter, length) != length:
                raise ValueError(f"a product's sizes differ: {lengths[letter]} and {length}.")
        if (
            isinstance(operand, Traced)
            and operand.ndim == 1
            and term not in output
            and not r.mixes
            and (FEW < operand.size == r.points or is_pinned(operand))
        ):
            raise mixes_points("a product with a matrix")
        ordered = np.transpose(operand, sorted(range(len(term)), key=lambda k: letters.index(term[k])))
        factors.append(ordered[tuple(slice(None) if letter in term else None for letter in letters)])
    product = functools.reduce(operator.mul, factors)
    return np.sum(product, tuple(range(len(output), len(letters)))) if len(letters) > len(output) else product


def tensordot(r: BaseRecorder, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(r, a), as_array(r, b)
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(*pairs, strict=True):
        right[j] = left[i]
    kept = [letter for letter in left + right if (letter in left) != (letter in right)]
    return einsum(r, f"{''.join(left)},{''.join(right)}->{''.join(kept)}", a, b)


def dot(r: BaseRecorder, a: Any, b: Any) -> Any:
    a, b = as_array(r, a), as_array(r, b)
    return tensordot(r, a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


def matmul(r: BaseRecorder, a: Any, b: Any) -> Any:
    a, b = as_array(r, a), as_array(r, b)
    if b.ndim <= 2 or a.ndim == 1:
        return tensordot(r, a, b, (-1, max(b.ndim - 2, 0)))
    return np.sum(a[..., :, :, None] * b[..., None, :, :], -2)


def norm(r: BaseRecorder, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(r, x)
    if ord is not None and not (ord == 2 and (x.ndim == 1 or isinstance(axis, int))):
        raise TraceError("it uses another norm than the Euclidean. Write the sum out.")
    return np.sqrt(np.sum(abs(x) ** 2, axis, keepdims=keepdims))


def _rows(r: BaseRecorder, matrix: Any) -> list[list[Any]]:
    matrix = as_array(r, matrix)
    if matrix.ndim != 2 or not matrix.shape[0] == matrix.shape[1] <= _LARGEST_MATRIX:
        raise TraceError(f"it inverts a matrix, which compiles only for one of up to {_LARGEST_MATRIX} rows.")
    return [list(row) for row in matrix]


def _cofactor(rows: list[list[Any]], i: int, j: int) -> Any:
    minor = _determinant([row[:j] + row[j + 1 :] for k, row in enumerate(rows) if k != i])
    return -minor if (i + j) % 2 else minor


def _determinant(rows: list[list[Any]]) -> Any:
    if len(rows) < 2:
        return rows[0][0] if rows else 1.0
    return functools.reduce(operator.add, (entry * _cofactor(rows, 0, j) for j, entry in enumerate(rows[0])))


def determinant(r: BaseRecorder, a: Any) -> Any:
    return _determinant(_rows(r, a))


def inverse(r: BaseRecorder, a: Any) -> Any:
    rows = _rows(r, a)
    places = range(len(rows))
    return as_array(r, [[_cofactor(rows, j, i) for j in places] for i in places]) / _determinant(rows)
