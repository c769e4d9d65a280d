"""Convolutions and filters."""

import functools
import importlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...complexes import Complex
from ...refusals import TraceError
from ...stand_ins import SELECTION, StandIn, Traced
from ..indexing import integer, within
from ..loops import entry, fold, scan
from ..stand_ins import Recorder, as_array, axes_of, closed, count_of, length_of, scalars, static
from .arrays import Rule, Rules, in_shape, padded

_FEW_TAPS = 6  # which are written out
# ndimage's names for the modes of `np.pad`
MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
MODES |= {"grid-mirror": "symmetric", "grid-wrap": "wrap", "grid-constant": "constant"}


def full(r: Recorder, a: Any, b: Any) -> Any:
    """Along all axes, of which both have as many."""
    if isinstance(a, Complex):
        return full(r, a.real, b) + 1j * full(r, a.imag, b)
    if isinstance(b, Complex):
        return full(r, b, a)
    g, counts = r.graph, [[count_of(r.graph, n) for n in each.shape] for each in (a, b)]
    shape = tuple(length_of(g, g.sum((1, n), (1, m), plus=-1)) for n, m in zip(*counts, strict=True))
    axes, lengths = axes_of(g, shape), a.shape + b.shape
    if len(shape) == 1 and min(lengths) > _FEW_TAPS and max(lengths) < SELECTION:
        return Traced(r, g.place("convolved", closed(a), closed(b), axes[0]), shape)
    a, b, counts = (b, a, counts[::-1]) if b.shape > a.shape else (a, b, counts)

    def summed(taps: list[int]) -> Any:
        if (k := len(taps)) == len(shape):
            return entry(a, [g.sum((1, i), (-1, j)) for i, j in zip(axes, taps, strict=True)]) * entry(b, taps)
        (n, m), i = (each[k] for each in counts), axes[k]
        if b.shape[k] <= _FEW_TAPS:
            terms = ((g.sum((1, i), plus=-j), r.lift(summed([*taps, g.whole(j)]))) for j in range(b.shape[k]))
            return functools.reduce(
                operator.add, (Traced(r, within(r, at, n, x.place, g.number(0)), ()) for at, x in terms)
            )
        first = g.make("most", g.sum((1, i), (-1, n), plus=1), g.whole(0))
        count = g.make("least", g.sum((1, g.make("least", m, g.sum((1, i), plus=1))), (-1, first)), m)
        return fold(r, count, [0.0], lambda j, total: [total + summed([*taps, g.sum((1, first), (1, j.place))])])[0]

    return Traced(r, summed([]).place, shape)


def _size(r: Recorder, length: int) -> Any:
    return length if length < SELECTION else r.count(length)


def _convolve(
    r: Recorder,
    in1: Any,
    in2: Any,
    mode: str = "full",
    method: Any = None,
    axes: Any = None,
    *,
    is_numpys: bool = False,
) -> Any:
    """Under "same", NumPy keeps the length of the longer operand, and SciPy that of the first."""
    a, b = (np.atleast_1d(as_array(r, each)) for each in (in1, in2))
    if a.ndim != b.ndim or (
        axes is not None
        and any(min(a.shape[k], b.shape[k]) > 1 for k in range(a.ndim) if k not in np.atleast_1d(axes) % a.ndim)
    ):
        raise TraceError("it convolves arrays that both run along a further axis. Loop over that.")
    cuts = []
    for lengths in zip(a.shape, b.shape, strict=True):
        n, m = (_size(r, each) for each in lengths)
        short, long = np.minimum(n, m), np.maximum(n, m)
        if mode == "same":
            first, count = ((short - 1) // 2, long) if is_numpys else ((m - 1) // 2, n)
        else:
            first, count = {"full": (0, n + m - 1), "valid": (short - 1, long - short + 1)}[mode]
        cuts.append((integer(r, first), integer(r, count)) if mode != "full" else None)
    return _cut(r, full(r, a, b), cuts)


def _cut(r: Recorder, array: Any, cuts: Sequence[tuple[int, int] | None]) -> Any:
    """From a first entry, so many along each axis."""
    if isinstance(array, Complex):
        return array.by_parts(lambda part: _cut(r, part, cuts))
    g = r.graph
    shape = tuple(n if cut is None else length_of(g, cut[1]) for n, cut in zip(array.shape, cuts, strict=True))
    indices = [i if cut is None else g.sum((1, i), (1, cut[0])) for i, cut in zip(axes_of(g, shape), cuts, strict=True)]
    return Traced(r, entry(array, indices).place, shape) if any(cuts) else array


def _reversed(r: Recorder, a: Any) -> Any:
    return np.conjugate(np.flip(as_array(r, a)))


def _correlate(r: Recorder, a: Any, v: Any, mode: str = "valid") -> Any:
    if static(np.shape(as_array(r, a))) < static(np.shape(as_array(r, v))):
        return _reversed(r, _correlate(r, v, a, mode))
    return _convolve(r, a, _reversed(r, v), mode, is_numpys=True)


def _convolve2d(r: Recorder, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    a, b = r.lift(in1), as_array(r, in2)
    if mode != "valid" and (boundary != "fill" or fillvalue):
        for axis, m in enumerate(static(b.shape)):
            widths = (m - 1, m - 1) if mode == "full" else (m // 2, (m - 1) // 2)
            a = padded(
                r, a, axis, widths, {"fill": "constant", "symm": "symmetric"}.get(boundary, boundary), [fillvalue] * 2
            )
        mode = "valid"
    return _convolve(r, a, b, mode)


def _filter(
    r: Recorder,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    convolves: bool,
) -> Any:
    """ndimage's correlation or convolution."""
    _check_output(output)
    a, weights, cuts = r.lift(input), r.lift(weights), []
    for axis, (length, shift) in enumerate(zip(weights.shape, np.broadcast_to(origin, a.ndim).tolist(), strict=True)):
        m = _size(r, length)
        before = (m - 1) // 2 - shift if convolves else m // 2 + shift
        cuts.append((integer(r, m - 1), count_of(r.graph, a.shape[axis])))
        a = padded(r, a, axis, (before, m - 1 - before), MODES[mode], (cval, cval))
    return _cut(r, full(r, a, weights if convolves else np.flip(weights)), cuts)


def _check_output(output: Any) -> None:
    if output is not None and (isinstance(output, np.ndarray | StandIn) or np.dtype(output).kind != "f"):
        raise TraceError("it gives ndimage an output. Leave that out, and use what the function returns.")


def _filter1d(
    r: Recorder,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
    *,
    convolves: bool,
) -> Any:
    a = r.lift(input)
    is_along = np.arange(a.ndim) == axis % a.ndim
    spread = r.lift(weights)[tuple(slice(None) if each else None for each in is_along)]
    return _filter(r, a, spread, output, mode, cval, origin * is_along, convolves=convolves)


def _gaussian_filter1d(
    r: Recorder, input: Any, sigma: Any, axis: int = -1, order: int = 0, output: Any = None, mode: str = "reflect",
    cval: Any = 0.0, truncate: float = 4.0, *, radius: Any = None,
) -> Any:  # fmt: skip
    if (width := r.real_or_none(sigma)) is not None:
        radius = int(truncate * float(width) + 0.5) if radius is None else radius
        spike = 1.0 * (np.arange(-radius, radius + 1) == 0)
        real = importlib.import_module("scipy.ndimage").gaussian_filter1d
        weights = real(spike, float(width), order=order, mode="constant", radius=radius)
    elif order:
        raise TraceError("it takes the derivative of a Gaussian filter whose width is fitted.")
    else:
        radius = r.lift(radius) if radius is not None else r.apply("integer", truncate * sigma + 0.5)
        weights = np.exp(-0.5 * (r.array_function(np.arange, -radius, radius + 1) / sigma) ** 2)
        weights = np.where(radius < 0, np.nan, weights / np.sum(weights))
    smooth = _filter1d(r, input, weights, axis, output, mode, cval, convolves=True)
    return smooth if width is not None else np.where(radius < 0, np.nan, smooth)


def _along_each_axis(rule: Rule, least: float) -> Rule:
    def of_all(r: Recorder, input: Any, *args: Any, **options: Any) -> Any:
        a, name = r.lift(input), "sigma" if "sigma" in options else "size"
        if args[1:]:
            raise TraceError("it passes a filter's options by position. Name them.")
        widths = in_shape(r.lift(args[0] if args else options.pop(name, 3)), (a.ndim,))
        for axis, width in enumerate(widths):
            if (real := r.real_or_none(width)) is None or real > least:
                a = rule(r, a, width if real is None else real.item(), axis, **options)
        return a

    return of_all


def _uniform_filter1d(r: Recorder, input: Any, size: int, *args: Any, **options: Any) -> Any:
    return _filter1d(r, input, np.full(operator.index(size), 1 / size), *args, **options, convolves=False)


def _lfilter(r: Recorder, b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """The transposed direct form II, whose delays are SciPy's."""
    x, forward, back = np.moveaxis(as_array(r, x), axis, 0), *(np.atleast_1d(as_array(r, each)) for each in (b, a))
    if len(back) == 1 and zi is None:
        return np.moveaxis(full(r, x, (forward / back[0])[(slice(None),) + (None,) * (x.ndim - 1)])[: len(x)], 0, axis)
    order = max(len(forward), len(back)) - 1
    gains, losses = ([*scalars(each / back[0]), *[0.0] * (order + 1 - len(each))] for each in (forward, back))
    nothing = in_shape(r.const(0), x.shape[1:]) + (
        0j if any(isinstance(each, Complex) for each in (x, forward, back)) else 0
    )
    initial = [nothing] * order if zi is None else [nothing + each for each in np.moveaxis(as_array(r, zi), axis, 0)]

    def step(i: Traced, *delays: Any) -> tuple[list[Any], list[Any]]:
        y = gains[0] * x[i] + (delays[0] if delays else 0)
        terms = zip(gains[1:], losses[1:], [*delays[1:], 0.0], strict=False)
        return [gain * x[i] - loss * y + later for gain, loss, later in terms], [y]

    last, (y,) = scan(r, x.shape[0], initial, step)
    return np.moveaxis(y, 0, axis) if zi is None else (np.moveaxis(y, 0, axis), np.moveaxis(as_array(r, last), 0, axis))


def _without_method(r: Recorder, in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    return _convolve(r, in1, in2, mode, axes=axes)


RULES: Rules = {
    "numpy": {
        "convolve": lambda r, a, v, mode="full": _convolve(r, a, v, mode, is_numpys=True),
        "correlate": _correlate,
    },
    "scipy.signal": {
        "convolve": _convolve,
        **dict.fromkeys(("fftconvolve", "oaconvolve"), _without_method),
        "correlate": lambda r, in1, in2, mode="full", method=None: _convolve(r, in1, _reversed(r, in2), mode),
        "convolve2d": _convolve2d,
        "lfilter": _lfilter,
    },
    "scipy.ndimage": {
        **{name: functools.partial(_filter, convolves=name == "convolve") for name in ("convolve", "correlate")},
        **{
            f"{name}1d": functools.partial(_filter1d, convolves=name == "convolve")
            for name in ("convolve", "correlate")
        },
        "gaussian_filter1d": _gaussian_filter1d,
        "gaussian_filter": _along_each_axis(_gaussian_filter1d, 1e-15),
        "uniform_filter1d": _uniform_filter1d,
        "uniform_filter": _along_each_axis(_uniform_filter1d, 1),
    },
}
