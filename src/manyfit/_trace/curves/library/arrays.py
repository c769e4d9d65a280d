"""Making, moving and joining arrays."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays import rules as pointwise
from ...arrays.indexing import Positions
from ...complexes import Complex, as_complex
from ...refusals import TraceError
from ...stand_ins import Shape, StandIn, Traced
from ..indexing import integer, run_of, taken, transposed, within
from ..stand_ins import FEW, Recorder, as_array, at, axes_of, broadcast, by_parts, chosen, count_of, length_of, static

Rule = Callable[..., Any]
Rules = dict[str, dict[str, Any]]  # by the package that is a function's home, and by its name

_axis = np.lib.array_utils.normalize_axis_index


def in_shape(array: Any, shape: Shape) -> Any:
    """Broadcast."""
    if isinstance(array, Complex):
        return array.by_parts(lambda part: in_shape(part, shape))
    return Traced(array.recorder, array.place, broadcast(array.shape, shape), array.is_truth)


def shape_from(r: Recorder, shape: Any) -> Shape:
    lengths = shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape]
    return tuple(length_of(r.graph, integer(r, n)) if isinstance(n, StandIn) else operator.index(n) for n in lengths)


def _joining(rule: Rule) -> Rule:
    """For a function of several real arrays."""

    def of_any(r: Recorder, arrays: Any, *args: Any, **options: Any) -> Any:
        parts = [as_array(r, each) for each in arrays]
        if not any(isinstance(each, Complex) for each in parts):
            return rule(r, parts, *args, **options)
        pairs = [as_complex(r, each) for each in parts]
        return Complex(
            *(rule(r, each, *args, **options) for each in zip(*((z.real, z.imag) for z in pairs), strict=True))
        )

    return of_any


@_joining
def stack(r: Recorder, arrays: Sequence[Traced], axis: int = 0) -> Traced:
    g, inner = r.graph, broadcast(*(each.shape for each in arrays))
    if len({each.shape for each in arrays}) > 1:
        raise ValueError(f"arrays of the shapes {', '.join(str(each.shape) for each in arrays)} cannot be stacked.")
    shape = (len(arrays), *inner)
    place = chosen(g, axes_of(g, shape)[0], [each.place for each in arrays])
    return _moveaxis(r, Traced(r, place, shape, all(each.is_truth for each in arrays)), 0, axis).copy()


@_joining
def concatenate(r: Recorder, arrays: Sequence[Traced], axis: int | None = 0, dtype: Any = None) -> Traced:
    g, parts = r.graph, [each.ravel() for each in arrays] if axis is None else arrays
    parts = [each for each in parts if 0 not in each.shape] or parts[:1]
    axis = _axis(axis or 0, parts[0].ndim)
    if len(parts) > FEW and {each.shape for each in parts} == {(1,)}:
        return stack(r, [each[0] for each in parts])
    ends = [g.whole(0)]
    for each in parts:
        ends.append(g.sum((1, ends[-1]), (1, count_of(g, each.shape[axis]))))
    shape = (*parts[0].shape[:axis], length_of(g, ends[-1]), *parts[0].shape[axis + 1 :])
    axes, place = axes_of(g, shape), -1
    for each, start, end in reversed(list(zip(parts, ends, ends[1:], strict=False))):
        own = at(each, [*axes[:axis], g.sum((1, axes[axis]), (-1, start)), *axes[axis + 1 :]])
        place = own if place < 0 else g.make("where", g.make("below", g.sum((1, axes[axis]), (-1, end))), own, place)
    return Traced(r, place, shape, all(each.is_truth for each in parts))


def _at_least(ndim: int) -> Rule:
    def rule(r: Recorder, *arrays: Any) -> Any:
        found = [a[(None,) * (ndim - a.ndim)] if a.ndim < ndim else a for a in (as_array(r, each) for each in arrays)]
        return found[0] if len(found) == 1 else tuple(found)

    return rule


def _rows(r: Recorder, tup: Any) -> list[Any]:
    return [as_array(r, each) for each in tup]


def _hstack(r: Recorder, tup: Any) -> Any:
    if isinstance(tup, StandIn) and tup.ndim <= 2:
        return tup.ravel().copy()
    parts = [_at_least(1)(r, each) for each in tup]
    return concatenate(r, parts, int(parts[0].ndim > 1))


def _of_rows(rule: Rule, whole: Rule) -> Rule:
    """A list that a loop has filled is one array already."""
    return lambda r, arrays, *args, **options: (
        whole(r, as_array(r, arrays).copy(), *args, **options)
        if isinstance(arrays, StandIn)
        else rule(r, arrays, *args, **options)
    )


@by_parts
def _transpose(r: Recorder, a: Traced, axes: Any = None) -> Traced:
    return transposed(a, np.lib.array_utils.normalize_axis_tuple(range(a.ndim)[::-1] if axes is None else axes, a.ndim))


def _permuting(function: Any) -> Rule:
    return lambda r, a, *args, **options: _transpose(
        r, a, function(np.empty(range(np.ndim(as_array(r, a)))), *args, **options).shape
    )


_moveaxis = _permuting(np.moveaxis)


def _expand_dims(r: Recorder, a: Any, axis: Any) -> Any:
    a = as_array(r, a)
    return a[tuple(None if n == 1 else slice(None) for n in np.expand_dims(np.empty((0,) * a.ndim), axis).shape)]


def _squeeze(r: Recorder, a: Any, axis: Any = None) -> Any:
    a = as_array(r, a)
    return a.reshape(np.squeeze(np.broadcast_to(0, static(a.shape)), axis).shape)


def moving(function: Any) -> Rule:
    """For a function that does nothing but copy the values of its first argument, and fill in zeros."""

    @by_parts
    def rule(r: Recorder, a: Traced, *args: Any, **options: Any) -> Any:
        numbers = np.asarray(function(1 + np.arange(math.prod(static(a.shape))).reshape(a.shape), *args, **options))
        found = taken(a, np.maximum(numbers - 1, 0))
        return found if numbers.all() else r.apply("where", numbers > 0, found, 0.0)

    return rule


def _along(a: Any, axis: int, item: Any) -> Any:
    return a[(slice(None),) * _axis(axis, a.ndim) + (item,)]


def _flip(r: Recorder, m: Any, axis: Any = None) -> Any:
    m = as_array(r, m)
    axes = np.lib.array_utils.normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else None) for k in range(m.ndim))]


def extended(r: Recorder, index: int, length: int, mode: str) -> int:
    """The entry that stands at an index beyond the ends, under one of `np.pad`'s modes."""
    g = r.graph
    if mode == "edge" or length == 1:
        return g.make("most", g.make("least", index, g.sum((1, count_of(g, length)), plus=-1)), g.whole(0))
    period = {"wrap": static((length,))[0], "symmetric": 2 * length, "reflect": 2 * length - 2}[mode]
    phase = g.make("modulo", index, g.whole(period))
    return phase if mode == "wrap" else g.make("least", phase, g.sum((-1, phase), plus=period - (mode == "symmetric")))


@by_parts
def _roll(r: Recorder, a: Traced, shift: Any, axis: Any = None) -> Traced:
    if axis is None and a.ndim > 1:
        return _roll(r, a.ravel(), shift).reshape(a.shape)
    g, axes = r.graph, np.atleast_1d(axis or 0).tolist()
    indices = axes_of(g, a.shape)
    for k, by in zip(axes, shift if np.ndim(r.gathered(shift)) else [shift] * len(axes), strict=True):
        indices[k] = extended(r, g.sum((1, indices[k]), (-1, integer(r, by))), a.shape[k], "wrap")
    return Traced(r, at(a, indices), a.shape, a.is_truth)


def padded(r: Recorder, a: Traced, axis: int, widths: Sequence[Any], mode: str, fill: Sequence[Any] = (0, 0)) -> Traced:
    g, (before, after) = r.graph, (integer(r, width) for width in widths)
    count = count_of(g, a.shape[axis])
    shape = (*a.shape[:axis], length_of(g, g.sum((1, before), (1, count), (1, after))), *a.shape[axis + 1 :])
    indices = axes_of(g, shape)
    index = g.sum((1, indices[axis]), (-1, before))
    indices[axis] = index if mode == "constant" else extended(r, index, a.shape[axis], mode)
    place = at(a, indices)
    if mode == "constant":
        low, high = (g.real(r.lift(each).place) for each in fill)
        place = within(r, index, count, g.real(place), g.make("where", g.make("below", index), low, high))
    return Traced(r, place, shape, a.is_truth)


@by_parts
def _pad(r: Recorder, array: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Traced:
    if mode not in ("constant", "edge", "wrap", "symmetric", "reflect"):
        raise TraceError(f"it pads in the mode {mode!r}. These compile: constant, edge, wrap, symmetric and reflect.")
    widths, fills = (in_shape(as_array(r, each), (array.ndim, 2)) for each in (pad_width, constant_values))
    for axis in range(array.ndim):
        array = padded(r, array, axis, list(widths[axis]), mode, list(fills[axis]))
    return array


def _insert(r: Recorder, arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, values = as_array(r, arr), as_array(r, values)
    size = math.prod(static(arr.shape))
    numbers = (
        np.arange(size).reshape(arr.shape),
        size + np.arange(math.prod(static(values.shape))).reshape(values.shape),
    )
    order = np.insert(numbers[0], obj, numbers[1], axis)
    if order.ndim == 1 and np.ndim(obj) == 0:
        return concatenate(r, [arr.ravel()[:obj], values.ravel(), arr.ravel()[obj:]])
    return concatenate(r, [arr, values], None)[order]


def _take(r: Recorder, a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise") -> Any:
    a = as_array(r, a).ravel() if axis is None else as_array(r, a)
    if mode != "raise":
        index = r.lift(indices)
        place = extended(r, integer(r, index), a.shape[axis or 0], "edge" if mode == "clip" else mode)
        indices = Traced(r, place, index.shape)
    return _along(a, axis or 0, indices).copy()


def _diff(r: Recorder, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = as_array(r, a)
    ends = [[] if end is None else [as_array(r, end)] for end in (prepend, append)]
    edge = _along(a, axis, slice(1)).shape
    before, after = ([each if each.shape else in_shape(each, edge) for each in end] for end in ends)
    return pointwise._diff(r, concatenate(r, [*before, a, *after], axis), n, axis)


def _gradient(r: Recorder, f: Any, spacing: Any = 1.0, *, axis: int | None = None, edge_order: int = 1) -> Any:
    f, spacing = as_array(r, f), as_array(r, spacing)
    if axis is None and f.ndim > 1:
        return tuple(_gradient(r, f, spacing, axis=k, edge_order=edge_order) for k in range(f.ndim))
    y = _moveaxis(r, f, axis or 0, -1)
    h = np.diff(spacing) if spacing.shape else in_shape(spacing, (static(y.shape)[-1] - 1,))
    slopes = np.diff(y) / h
    bends = np.diff(slopes) / (h[1:] + h[:-1])
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * h[0], last + bends[..., -1:] * h[-1]
    return _moveaxis(r, concatenate(r, [first, slopes[..., :-1] + bends * h[:-1], last], -1), -1, axis or 0)


def _unwrap(r: Recorder, p: Any, discont: Any = None, axis: int = -1, *, period: float = 2 * math.pi) -> Any:
    p = as_array(r, p)
    steps = _diff(r, p, 1, axis, prepend=_along(p, axis, slice(1)))
    turns = np.where(abs(steps) > max(discont or 0, period / 2), np.rint(steps / period), 0.0)
    return p - period * np.cumsum(turns, axis)


def arange(r: Recorder, start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Traced:
    g, step = r.graph, 1 if step is None else step
    start, stop = map(r.lift, (0, start) if stop is None else (start, stop))
    if g.is_integer(start.place) and g.is_integer(stop.place) and isinstance(step, int | np.integer):
        length = run_of(r, start.place, stop.place, int(step)).length
    else:
        length = length_of(g, g.make("most", integer(r, np.ceil((stop - start) / step)), g.whole(0)))
    return start + Traced(r, axes_of(g, (length,))[0], (length,)) * step


def _linspace(r: Recorder, start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False) -> Any:
    start, stop = as_array(r, start), as_array(r, stop)
    count = r.lift(num) - int(endpoint)
    shares = (arange(r, num) / np.maximum(count, 1))[(slice(None),) + (None,) * max(start.ndim, stop.ndim)]
    return (start + (stop - start) * shares, (stop - start) / count) if retstep else start + (stop - start) * shares


def _meshgrid(r: Recorder, *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    axes = [1 - k if indexing == "xy" and k < 2 <= len(xi) else k for k in range(len(xi))]
    arrays = [
        as_array(r, x).ravel()[tuple(slice(None) if k == axis else None for k in range(len(xi)))]
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(arrays) if sparse else _broadcast_arrays(r, *arrays)


def _broadcast_arrays(r: Recorder, *args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = _rows(r, args)
    return tuple(in_shape(each, broadcast(*(each.shape for each in arrays))) for each in arrays)


def _nonzero(r: Recorder, a: Any) -> tuple[Any, ...]:
    mask = r.lift(a) != 0
    return tuple(Positions(mask, axis) for axis in range(mask.ndim))


def _toeplitz(r: Recorder, c: Any, row: Any = None) -> Any:
    column = as_array(r, c).ravel()
    first = np.conjugate(column) if row is None else as_array(r, row).ravel()
    lags = np.subtract.outer(np.arange(len(column)), np.arange(len(first)))
    return concatenate(r, [first[:0:-1], column])[lags + len(first) - 1]


_MOVING = (np.tile, np.repeat, np.delete, np.diag, np.diagonal, np.tril, np.triu, np.rot90, np.resize)

RULES: Rules = {
    "numpy": {
        **{function.__name__: moving(function) for function in (*_MOVING, np.lib.stride_tricks.sliding_window_view)},
        **{name: pointwise._RULES[name] for name in ("split", "array_split", "copyto", "putmask", "allclose")},
        "asarray": lambda r, a: as_array(r, r.gathered(a)),
        "atleast_1d": _at_least(1),
        "atleast_2d": _at_least(2),
        "squeeze": _squeeze,
        "expand_dims": _expand_dims,
        "transpose": _transpose,
        "moveaxis": _moveaxis,
        "swapaxes": _permuting(np.swapaxes),
        "flip": _flip,
        "flipud": functools.partial(_flip, axis=0),
        "fliplr": functools.partial(_flip, axis=1),
        "roll": _roll,
        "pad": _pad,
        "take": _take,
        "insert": _insert,
        "stack": _of_rows(stack, lambda r, a, axis=0: _moveaxis(r, a, 0, axis)),
        "concatenate": _of_rows(concatenate, lambda r, a: a.reshape(-1, *a.shape[2:])),
        "hstack": _hstack,
        "vstack": _of_rows(
            lambda r, tup: concatenate(r, [_at_least(2)(r, each) for each in tup]),
            lambda r, a: a.reshape(-1, *(a.shape[2:] or a.shape[1:] or (1,))),
        ),
        "column_stack": _of_rows(
            lambda r, tup: concatenate(r, [a if a.ndim > 1 else a.reshape(-1, 1) for a in _rows(r, tup)], 1),
            lambda r, a: _at_least(2)(r, a.T),
        ),
        "append": lambda r, arr, values, axis=None: concatenate(r, [arr, values], axis),
        "broadcast_to": lambda r, array, shape: in_shape(as_array(r, array), shape_from(r, shape)),
        "broadcast_arrays": _broadcast_arrays,
        "meshgrid": _meshgrid,
        "arange": arange,
        "linspace": _linspace,
        "logspace": lambda r, start, stop, num=50, endpoint=True, base=10.0: (
            base ** _linspace(r, start, stop, num, endpoint)
        ),
        "geomspace": lambda r, start, stop, num=50: start * (stop / start) ** np.linspace(0, 1, num),
        "diff": _diff,
        "ediff1d": lambda r, ary: _diff(r, as_array(r, ary).ravel()),
        "gradient": _gradient,
        "unwrap": _unwrap,
        "nonzero": _nonzero,
        "flatnonzero": lambda r, a: _nonzero(r, a.ravel())[0],
        "real_if_close": lambda r, a: a.real,
    },
    **{
        home: {name: moving(getattr(np.fft, name)) for name in ("fftshift", "ifftshift")}
        for home in ("numpy.fft", "scipy.fft")
    },
    "scipy.linalg": {"toeplitz": lambda r, c, row=None, **named: _toeplitz(r, c, named.get("r", row))},
}
