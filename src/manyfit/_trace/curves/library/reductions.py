"""Sums, extremes and running totals along any axis, and the rules of integration that are made of them."""

import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays import reductions as short
from ...arrays import rules as pointwise
from ...refusals import TraceError
from ...stand_ins import SELECTION, Traced
from ..loops import entry, fold, scan
from ..stand_ins import COMPUTED, FEW, Recorder, as_array, axes_of, by_parts, count_of, scalars, static
from .arrays import Rule, Rules, concatenate, in_shape, stack

_LARGEST_MATRIX = 2048  # rows of one that is found by trying a linear function


def _line(a: Traced, axis: int) -> tuple[Callable[[Any], Traced], tuple[int, ...]]:
    """The entries along an axis, by position; and the shape without it."""
    r, rest = a.recorder, a.shape[:axis] + a.shape[axis + 1 :]
    axes = axes_of(r.graph, rest)
    return lambda k: entry(a, [*axes[:axis], r.lift(k).place, *axes[axis:]]), rest


def _reduction(combine: Callable[[Any, Any], Any], neutral: float) -> Rule:
    def reduce(
        r: Recorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
    ) -> Any:
        a = r.lift(as_array(r, a)).astype(float)
        if a.shape and SELECTION <= a.shape[0] < COMPUTED:
            where, a = (mask := r.masks[a.shape[0]]), Traced(r, a.place, mask.shape)
        a = a if where is True else r.apply("where", where, a, neutral)
        axes = np.lib.array_utils.normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        for k in sorted(axes, reverse=True):
            (term, rest), length = _line(a, k), a.shape[k]
            if length <= FEW:
                total = functools.reduce(combine, map(term, range(length))) if length else r.lift(neutral)
            else:
                (total,) = fold(r, count_of(r.graph, length), [neutral], lambda i, s, term=term: [combine(s, term(i))])
            a = Traced(r, total.place, rest)
        return np.expand_dims(a, axes) if keepdims else a

    return reduce


total = by_parts(_reduction(operator.add, 0.0))
_largest, _least = _reduction(np.maximum, -math.inf), _reduction(np.minimum, math.inf)


def _mean(r: Recorder, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = as_array(r, a)
    lengths = a.shape if axis is None else [a.shape[k] for k in np.atleast_1d(axis)]
    return total(r, a, axis, keepdims=keepdims) / math.prod(n if n < SELECTION else r.count(n) for n in lengths)


def _variance(r: Recorder, a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = abs(as_array(r, a) - _mean(r, a, axis, keepdims=True)) ** 2
    count = math.prod(static(squares.shape if axis is None else tuple(squares.shape[k] for k in np.atleast_1d(axis))))
    return total(r, squares, axis, keepdims=keepdims) / (count - ddof)


def _average(r: Recorder, a: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(r, a, axis)
    a, weights = as_array(r, a), as_array(r, weights)
    a, axis = (np.moveaxis(a, axis or 0, -1), -1) if weights.ndim < a.ndim else (a, axis)
    return total(r, a * weights, axis) / total(r, weights, axis)


def _position_of(beats: Callable[[Any, Any], Any]) -> Rule:
    def rule(r: Recorder, a: Any, axis: int | None = None) -> Traced:
        a = r.lift(a).ravel() if axis is None else r.lift(a)
        (term, rest), g = _line(a, axis := (axis or 0) % a.ndim), r.graph

        def step(i: Traced, best: Traced, where: Traced) -> list[Any]:
            wins = beats(value := r.apply("detached", term(i)), best)
            return [r.apply("where", wins, value, best), r.apply("where", wins, i, where)]

        count = count_of(g, a.shape[axis])
        found = fold(r, count, [r.apply("detached", term(0)), 0.0], step)[1]
        place = g.make("least", g.make("most", g.make("integer", found.place), g.whole(0)), g.sum((1, count), plus=-1))
        return Traced(r, place, rest)

    return rule


def _running(combine: Callable[[Any, Any], Any], neutral: float) -> Rule:
    def accumulate(r: Recorder, a: Any, axis: int | None = None, dtype: Any = None) -> Any:
        a = np.moveaxis(r.lift(a).ravel() if axis is None else r.lift(a), axis or 0, 0).astype(float)
        start = in_shape(r.lift(neutral), a.shape[1:])
        _, (totals,) = scan(r, a.shape[0], [start], lambda i, s: ([new := combine(s, a[i])], [new]))
        return np.moveaxis(totals, 0, axis or 0)

    return accumulate


cumsum = by_parts(_running(operator.add, 0.0))


def _sort(r: Recorder, a: Any, axis: int = -1) -> Any:
    if (a := r.lift(a)).ndim != 1 or a.shape[0] > FEW:
        raise TraceError(f"it sorts more than {FEW} values that depend on parameters.")
    return stack(r, short._sorted(scalars(a)))


def _skipping_nan(rule: Rule, neutral: float) -> Rule:
    return lambda r, a, *args, **options: rule(r, np.where(np.isnan(a := r.lift(a)), neutral, a), *args, **options)


def _widths(r: Recorder, y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """y with that axis last, and the widths of its intervals."""
    y = np.moveaxis(as_array(r, y), axis, -1)
    if x is None:
        return y, in_shape(as_array(r, dx), y[..., 1:].shape[-1:])
    return y, np.diff(x if (x := as_array(r, x)).ndim == 1 else np.moveaxis(x, axis, -1))


def _cumulative_trapezoid(
    r: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    y, h = _widths(r, y, x, dx, axis)
    totals = cumsum(r, (y[..., 1:] + y[..., :-1]) * (h / 2), -1)
    start = in_shape(r.const(0), (*y.shape[:-1], 1))
    return np.moveaxis(totals if initial is None else concatenate(r, [start, totals], -1), -1, axis)


def _trapezoid(r: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, h = _widths(r, y, x, dx, axis)
    if y.shape[-1] >= SELECTION or y.shape[-1] < 2:
        return total(r, (y[..., 1:] + y[..., :-1]) * (h / 2), -1)
    weights = np.pad(h, [(0, 0)] * (h.ndim - 1) + [(1, 1)])  # so that each value is computed once
    return total(r, y * ((weights[..., 1:] + weights[..., :-1]) / 2), -1)


def _simpson(r: Recorder, y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """An interval that is left over takes the parabola through the last three points."""
    y, h = _widths(r, y, x, dx, axis)
    if (count := static(y.shape)[-1]) < 3:
        return _trapezoid(r, y, dx=h)
    a, b, odd = h[..., : count - 2 : 2], h[..., 1::2], count - 1 + count % 2
    weights = in_shape(r.const(0), (*h.shape[:-1], count))
    weights[..., : odd - 2 : 2] += (a + b) / 6 * (2 - b / a)
    weights[..., 1 : odd - 1 : 2] += (a + b) ** 3 / (6 * a * b)
    weights[..., 2:odd:2] += (a + b) / 6 * (2 - a / b)
    if odd < count:
        a, b = h[..., -2], h[..., -1]
        weights[..., -3] -= b**3 / (6 * a * (a + b))
        weights[..., -2] += (b * b + 3 * a * b) / (6 * a)
        weights[..., -1] += (2 * b * b + 3 * a * b) / (6 * (a + b))
    return total(r, y * weights, -1)


def by_matrix(r: Recorder, function: Callable[[np.ndarray], np.ndarray], y: Any, axis: int = 0) -> Any:
    """A linear function along one axis, which is found by trying it on the identity, along that one's first axis.

    Each output sums only the band of inputs that reach it.
    """
    y = np.moveaxis(as_array(r, y), axis, -1)
    if (size := static(y.shape)[-1]) > _LARGEST_MATRIX:
        raise TraceError(
            f"it passes more than {_LARGEST_MATRIX:,} values that depend on parameters through a filter or spline."
        )
    matrix = np.asarray(function(np.eye(size)))
    reaches = abs(matrix) > 1e-18 * abs(matrix).max(-1, keepdims=True)
    first, rest = reaches.argmax(-1), np.where(reaches.any(-1), reaches[:, ::-1].argmax(-1), size)
    width = max(1, int((size - rest - first).max()))
    starts = r.lift(np.minimum(first, size - width))[:, None]
    weights = np.take_along_axis(matrix, np.minimum(first, size - width)[:, None] + np.arange(width), 1)
    return np.moveaxis(total(r, y[..., starts + np.arange(width)] * weights, -1), -1, axis)


def _linear(home: str, name: str, operand: int = 0) -> Rule:
    """For a function of SciPy's that is linear in one argument, along an `axis`."""

    def rule(r: Recorder, *args: Any, axis: int = -1, **options: Any) -> Any:
        function = getattr(importlib.import_module(home), name)
        before, after = r.real(args[:operand]), r.real(args[operand + 1 :])
        return by_matrix(r, lambda y: function(*before, y, *after, axis=0, **r.real(options)), args[operand], axis)

    return rule


def _logsumexp(r: Recorder, a: Any, axis: Any = None, b: Any = 1.0) -> Any:
    top = r.apply("detached", _largest(r, a, axis, keepdims=True))
    return np.log(total(r, b * np.exp(as_array(r, a) - top), axis)) + np.squeeze(top, axis)


def _softmax(r: Recorder, x: Any, axis: Any = None) -> Any:
    weights = np.exp(as_array(r, x) - r.apply("detached", _largest(r, x, axis, keepdims=True)))
    return weights / total(r, weights, axis, keepdims=True)


RULES: Rules = {
    "numpy": {
        "sum": total,
        "prod": _reduction(operator.mul, 1.0),
        **dict.fromkeys(("max", "amax"), _largest),
        **dict.fromkeys(("min", "amin"), _least),
        "ptp": lambda r, a, axis=None: _largest(r, a, axis) - _least(r, a, axis),
        "nansum": _skipping_nan(total, 0.0),
        "nanmax": _skipping_nan(_largest, -math.inf),
        "nanmin": _skipping_nan(_least, math.inf),
        "nanmean": lambda r, a, axis=None: np.nansum(a, axis) / total(r, a == a, axis),
        "mean": _mean,
        "average": _average,
        "var": _variance,
        "std": lambda r, *args, **options: np.sqrt(_variance(r, *args, **options)),
        "any": lambda r, a, axis=None, **options: total(r, r.lift(a) != 0, axis, **options) > 0,
        "all": lambda r, a, axis=None, **options: total(r, r.lift(a) == 0, axis, **options) == 0,
        "count_nonzero": lambda r, a, axis=None: total(r, r.lift(a) != 0, axis),
        "argmax": _position_of(operator.gt),
        "argmin": _position_of(operator.lt),
        "cumsum": cumsum,
        "nancumsum": _skipping_nan(cumsum, 0.0),
        "cumprod": _running(operator.mul, 1.0),
        "maximum.accumulate": _running(np.maximum, -math.inf),
        "minimum.accumulate": _running(np.minimum, math.inf),
        "sort": _sort,
        **dict.fromkeys(("trapezoid", "trapz"), _trapezoid),
        "outer": pointwise._RULES["outer"],
    },
    "scipy.integrate": {
        "trapezoid": _trapezoid,
        "cumulative_trapezoid": _cumulative_trapezoid,
        "simpson": _simpson,
        "cumulative_simpson": _linear("scipy.integrate", "cumulative_simpson"),
    },
    "scipy.signal": {
        **{
            name: _linear("scipy.signal", name)
            for name in ("savgol_filter", "detrend", "hilbert", "resample", "decimate")
        },
        **{name: _linear("scipy.signal", name, 1) for name in ("sosfilt", "sosfiltfilt")},
        "filtfilt": _linear("scipy.signal", "filtfilt", 2),
    },
    "scipy.special": {"logsumexp": _logsumexp, "softmax": _softmax},
}
