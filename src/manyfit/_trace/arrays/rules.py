"""NumPy's functions that move values or act along axes, for stand-ins of any kind. Each takes the recorder first."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..complexes import Complex
from ..numpy_rules import FOLDS, QUESTIONS
from ..recorder import BaseRecorder
from ..refusals import ELEMENTWISE, TraceError, mixes_points
from ..stand_ins import StandIn, Traced
from ..vectors import Watched, holds_traced
from . import reductions
from .indexing import Positions
from .moves import LONGEST_AXIS, by_position, is_pinned, moved, part_of
from .unrolled import Unrolled, as_array, carried_axes, copy_of, elementwise, entries_of, objects, stacked, traced

Rule = Callable[..., Any]


class _NotReal(Exception):
    pass


def _real(value: Any, *, or_constant: bool = False) -> Any:
    """For a stand-in that holds nothing traced, such as a fresh `np.zeros(3)`."""
    if isinstance(value, list | tuple) and holds_traced(value):
        return [_real(each, or_constant=or_constant) for each in value]
    if not isinstance(value, StandIn):
        return value
    real = value.real_array() if isinstance(value, Unrolled) else None
    if or_constant and isinstance(value, Traced):
        real = value.recorder.constant(value)
    if real is None:
        raise _NotReal
    return real


def rule_for(function: Any, is_elementwise: bool) -> Rule:
    name, home = function.__name__, str(getattr(function, "__module__", "numpy"))
    rule = _RULES.get(name) if home in ("numpy", "numpy.linalg") else None

    def apply(r: BaseRecorder, *args: Any, **options: Any) -> Any:
        try:
            is_unknown = rule is None and not is_elementwise
            real = (
                _real(args, or_constant=is_unknown),
                {k: _real(v, or_constant=is_unknown) for k, v in options.items()},
            )
        except _NotReal:
            pass
        else:
            if name not in _KEEP_UNROLLED or not isinstance(args[0], Unrolled):
                return function(*real[0], **real[1])
        if is_elementwise:
            return _elementwise(r, function, args, options)
        if name in QUESTIONS and home == "numpy":
            return function(as_array(r, args[0]), *args[1:], **options)
        if rule is None:
            raise TraceError(f"it uses {name}, which mixes points or is unknown to manyfit. {ELEMENTWISE}")
        try:
            return rule(r, *args, **options)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                raise TraceError(f"it uses {name} with arguments that manyfit does not know. {ELEMENTWISE}") from None
            raise

    return apply


def _elementwise(r: BaseRecorder, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    name = function.__name__
    if name == "piecewise":
        raise TraceError("it uses piecewise on an array of parameters. Use np.where.")
    if name in ("polyval", "interp"):
        at = name == "polyval"
        return elementwise(r, lambda x: function(*args[:at], traced(r, x), *args[at + 1 :], **options), [args[at]])
    count = 3 if name in ("where", "clip") else 2 if name == "isclose" else 1
    return elementwise(r, lambda *entries: _number(function(*entries, *args[count:], **options)), args[:count])


def _number(entry: Any) -> Any:
    return entry.item() if isinstance(entry, np.ndarray | np.generic) and not entry.shape else entry


def computed(r: BaseRecorder, name: str, operands: Sequence[Any]) -> Any:
    """`Recorder.compute`, entry by entry."""
    function = getattr(np, name, None)

    def compute(*entries: Any) -> Any:
        if not holds_traced(entries):
            if function is not None:
                return _number(function(*entries))
            entries = (traced(r, entries[0]), *entries[1:])
        return r.compute(name, *entries)

    if function is not None:
        try:
            real = _real(operands)
        except _NotReal:
            pass
        else:
            if np.size(result := function(*real)) > LONGEST_AXIS or result.dtype.kind not in "fc":
                return result
    return elementwise(r, compute, operands)


def ufunc(r: BaseRecorder, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    name, (out,), where = function.__name__, options.pop("out", (None,)), options.pop("where", True)
    if (dtype := options.pop("dtype", None)) is not None and np.dtype(dtype).kind in "fc":
        r.computes_in(dtype)
        operands = tuple(each.astype(dtype) if isinstance(each, StandIn) else each for each in operands)
    if method == "reduce" and name in FOLDS:
        result = _RULES[FOLDS[name]](r, *operands, **{"axis": 0} | options)
    elif method not in ("__call__", "outer"):
        raise mixes_points(f"{name}.{method}")
    elif options or (function.signature and name != "matmul"):
        raise TraceError(f"it uses {name} in a way that manyfit does not know. {ELEMENTWISE}")
    elif method == "outer":
        a, b = (as_array(r, each) for each in operands)
        result = r.compute(name, a[(..., *[None] * b.ndim)], b)
    elif name == "matmul":
        result = r.array_function(np.matmul, *operands)
    else:
        result = r.compute(name, *operands) if holds_traced(operands) else function(*operands)
    if where is not True:
        result = np.where(where, result, np.nan if out is None else out)
    if isinstance(out, Watched) and holds_traced([result]):  # Python's `y += …` takes the result for y
        return result if result.shape == out.shape else traced(r, result, out.shape)
    if isinstance(out, np.ndarray) and holds_traced([result]):
        raise TraceError(f"it writes a traced value into a real array, with {name}. Write y = y + …, not y += ….")
    if out is None:
        return result
    out[...] = result
    return out


def _moving(function: Any, *, is_view: bool = False) -> Rule:
    """For a function that does nothing but copy the values of its first argument."""

    def rule(r: BaseRecorder, a: Any, *args: Any, **options: Any) -> Any:
        a = as_array(r, a)
        if isinstance(a, Unrolled) and not a.axes:
            return Unrolled.of(r, np.asarray(function(a.entries, *args, **options), object))
        return (part_of if is_view else moved)(traced(r, a), lambda array: function(array, *args, **options))

    return rule


def _reshaping(function: Any) -> Rule:
    """For a function that only adds or drops axes of length one."""

    def rule(r: BaseRecorder, a: Any, *args: Any, **options: Any) -> Any:
        a = as_array(r, a)
        shape = function(np.broadcast_to(0, a.shape), *args, **options).shape
        if shape and not a.shape and isinstance(a, StandIn):
            return Unrolled.of(r, objects([a], shape))
        return a if shape == a.shape else a.reshape(shape)

    return rule


def _for_each(rule: Rule) -> Rule:
    return lambda r, *arrays: rule(r, *arrays) if len(arrays) == 1 else tuple(rule(r, each) for each in arrays)


def _transpose(r: BaseRecorder, a: Any, axes: Any = None) -> Any:
    a = as_array(r, a)
    order = np.lib.array_utils.normalize_axis_tuple(range(a.ndim)[::-1] if axes is None else axes, a.ndim)
    if isinstance(a, Unrolled):
        return a.permuted(order)
    if (long := [axis for axis in order if a.shape[axis] > 1]) == sorted(long):
        return a.reshape(tuple(a.shape[axis] for axis in order))
    return part_of(a, lambda array: array.transpose(order))


def _permuting(function: Any) -> Rule:
    def rule(r: BaseRecorder, a: Any, *args: Any, **options: Any) -> Any:
        a = as_array(r, a)
        return _transpose(r, a, function(np.empty(range(a.ndim)), *args, **options).shape)

    return rule


def _broadcast_to(r: BaseRecorder, array: Any, shape: Any, subok: bool = False) -> Any:
    array, like = as_array(r, array), np.broadcast_to(0.0, shape)
    if not isinstance(array, StandIn):
        return np.broadcast_to(array, shape)
    if like.shape == array.shape:
        return array
    if array.size == 1 and like.size == r.points:
        return traced(r, array.item(), like.shape)
    return elementwise(r, lambda entry, _: copy_of(entry), [array, like])


def _broadcast_arrays(r: BaseRecorder, *args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [as_array(r, each) for each in args]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(_broadcast_to(r, each, shape) for each in arrays)


def _meshgrid(r: BaseRecorder, *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    shapes = np.meshgrid(*(np.empty(np.size(each), bool) for each in xi), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    arrays = [as_array(r, each).reshape(like.shape) for each, like in zip(xi, shapes, strict=True)]
    return tuple(arrays) if sparse else _broadcast_arrays(r, *arrays)


def _concatenate(r: BaseRecorder, arrays: Any, axis: int | None = 0) -> Any:
    parts = [as_array(r, each).ravel() if axis is None else as_array(r, each) for each in arrays]
    shape = np.concatenate([np.empty(each.shape, []) for each in parts], axis or 0).shape
    axis = (axis or 0) % len(shape)
    carries = [
        axis in each.axes if isinstance(each, Unrolled) else isinstance(each, StandIn) and each.shape[axis] > 1
        for each in parts
    ]
    if any(carries) or shape[axis] > LONGEST_AXIS:
        pieces = [traced(r, each) for each in parts if each.size]
        if any(map(is_pinned, pieces)):
            raise by_position()
        whole, start = traced(r, 0j if any(isinstance(each, Complex) for each in pieces) else 0.0, shape), 0
        for piece in pieces:
            whole[(slice(None),) * axis + (slice(start, start := start + piece.shape[axis]),)] = piece
        return whole
    axes = carried_axes(r, parts, shape, but=axis)
    entries = np.concatenate([entries_of(r, each, len(shape), axes) for each in parts], axis)
    return Unrolled.of(r, objects(map(copy_of, entries.flat), entries.shape), axes, tuple(shape[k] for k in axes))


def _hstack(r: BaseRecorder, tup: Any) -> Any:
    parts = [_RULES["atleast_1d"](r, each) for each in tup]
    return _concatenate(r, parts, int(parts[0].ndim > 1))


def _column_stack(r: BaseRecorder, tup: Any) -> Any:
    parts = [as_array(r, each) for each in tup]
    return _concatenate(r, [each if each.ndim > 1 else each.reshape(-1, 1) for each in parts], 1)


def _split(r: BaseRecorder, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    ary = as_array(r, ary)
    pieces = np.array_split(np.arange(ary.shape[axis]), indices_or_sections)
    cuts = [slice(piece[0], piece[-1] + 1) if piece.size else slice(0) for piece in pieces]
    return [ary[(slice(None),) * (axis % ary.ndim) + (cut,)] for cut in cuts]


def _diff(r: BaseRecorder, a: Any, n: int = 1, axis: int = -1) -> Any:
    a = as_array(r, a)
    before = (slice(None),) * (axis % a.ndim)
    for _ in range(n):
        a = a[(*before, slice(1, None))] - a[(*before, slice(-1))]
    return a


def _trapezoid(r: BaseRecorder, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(as_array(r, y), axis, -1)
    steps = dx if x is None else np.diff(x) if np.ndim(x) == 1 else np.diff(np.moveaxis(x, axis, -1))
    return np.sum((y[..., 1:] + y[..., :-1]) * steps, -1) / 2


def _nonzero(r: BaseRecorder, a: Any) -> tuple[Any, ...]:
    a = as_array(r, a)
    if isinstance(a, Unrolled) and not a.axes:
        return np.nonzero(np.reshape([bool(entry) for entry in a.entries.flat], a.shape))
    mask = r.lift(a != 0 if a.dtype != bool else a)
    return tuple(Positions(mask, axis) for axis in range(mask.ndim))


def _linspace(r: BaseRecorder, start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    if np.ndim(start) or np.ndim(stop):
        raise by_position()
    return start + (stop - start) * np.linspace(0, 1, num, endpoint)


def _copyto(r: BaseRecorder, dst: Any, src: Any, *, where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


# Their result may yet be filled with parameters.
_KEEP_UNROLLED = frozenset({"asarray", "transpose", "zeros_like", "ones_like", "empty_like", "copy", "copyto"})

_RULES: dict[str, Rule] = {
    "asarray": as_array,
    **{name: _for_each(_reshaping(getattr(np, name))) for name in ("atleast_1d", "atleast_2d")},
    **{name: _reshaping(getattr(np, name)) for name in ("squeeze", "expand_dims")},
    **{name: _moving(getattr(np, name)) for name in ("tile", "repeat", "roll", "take", "delete", "diag")},
    **{name: _moving(getattr(np, name), is_view=True) for name in ("flip", "flipud", "fliplr")},
    **{name: _permuting(getattr(np, name)) for name in ("swapaxes", "moveaxis")},
    "transpose": _transpose,
    "broadcast_to": _broadcast_to,
    "broadcast_arrays": _broadcast_arrays,
    "meshgrid": _meshgrid,
    "stack": lambda r, arrays, axis=0: stacked(r, list(arrays), axis),
    "concatenate": _concatenate,
    "hstack": _hstack,
    "vstack": lambda r, tup: _concatenate(r, [_RULES["atleast_2d"](r, each) for each in tup]),
    "column_stack": _column_stack,
    "append": lambda r, arr, values, axis=None: _concatenate(r, [arr, values], axis),
    **dict.fromkeys(("split", "array_split"), _split),
    "diff": _diff,
    "trapezoid": _trapezoid,
    "linspace": _linspace,
    **dict.fromkeys(("where", "nonzero"), _nonzero),
    "flatnonzero": lambda r, a: _nonzero(r, a.ravel())[0],
    "copyto": _copyto,
    "putmask": lambda r, a, mask, values: _copyto(r, a, values, where=mask),
    "allclose": lambda r, *args, **options: np.all(r.array_function(np.isclose, *args, **options)),
    "sum": reductions.total,
    "nansum": lambda r, a, *args, **options: reductions.total(r, np.nan_to_num(as_array(r, a)), *args, **options),
    "prod": reductions.reduction(operator.mul, "prod", 1.0),
    **dict.fromkeys(("max", "amax"), reductions.reduction(np.maximum, "max")),
    **dict.fromkeys(("min", "amin"), reductions.reduction(np.minimum, "min")),
    "mean": reductions.mean,
    "any": reductions.truth(is_all=False),
    "all": reductions.truth(is_all=True),
    "cumsum": reductions.running(operator.add, "cumsum"),
    "cumprod": reductions.running(operator.mul, "cumprod"),
    "sort": reductions.sort,
    **{
        f"arg{each.__name__[:4]}": reductions.by_comparing(each, f"arg{each.__name__[:4]}")
        for each in (sorted, min, max)
    },
    "einsum": reductions.einsum,
    "tensordot": reductions.tensordot,
    "dot": reductions.dot,
    "matmul": reductions.matmul,
    "inner": functools.partial(reductions.tensordot, axes=(-1, -1)),
    "outer": lambda r, a, b: as_array(r, a).ravel()[:, None] * as_array(r, b).ravel(),
    "norm": reductions.norm,
    "det": reductions.determinant,
    "inv": reductions.inverse,
    "solve": lambda r, a, b: reductions.matmul(r, reductions.inverse(r, a), b),
}
