"""Interpolation between knots: linear, by piecewise polynomials, and by B-splines in any number of dimensions."""

import functools
import importlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...refusals import TraceError
from ...stand_ins import Traced
from ..stand_ins import FEW, Recorder, as_array, memory_of, static, stored
from . import cubics
from .arrays import Rules
from .reductions import by_matrix


def _scipy() -> Any:
    return importlib.import_module("scipy.interpolate")


def clipped(index: Any, low: int, high: int) -> Traced:
    r, g = index.recorder, index.recorder.graph
    return Traced(
        r, g.make("most", g.make("least", g.make("integer", index.place), g.whole(high)), g.whole(low)), index.shape
    )


def _searchsorted(r: Recorder, a: Any, v: Any, side: str = "left") -> Traced:
    a, v = r.lift(a), r.lift(v)
    if side == "left":
        return len(a) - _searchsorted(r, -a[::-1], -v, "right")
    static(a.shape)
    return Traced(r, r.graph.place("search", memory_of(a), r.graph.real(v.place)), v.shape)


def _interval(r: Recorder, knots: Any, x: Traced, is_continuous: bool = True) -> Traced:
    """The last knot that is not above x, but never the last of all. Evenly spaced ones need no search."""
    last, real = len(knots) - 2, r.real_or_none(knots)
    if real is not None:
        if not (np.diff(real) >= 0).all():
            raise TraceError("it interpolates between knots that do not increase.")
        step = (real[-1] - real[0]) / (last + 1)
        if (unevenness := abs(real - np.linspace(real[0], real[-1], last + 2)).max()) < 0.4 * step:
            index = clipped(np.floor((x - real[0]) * (1 / step)), 0, last)
            if is_continuous and unevenness < 1e-11 * step:
                return index
            knots = r.lift(real)
            return clipped(
                np.where(x < knots[index], index - 1, np.where(x < knots[index + 1], index, index + 1)), 0, last
            )
    return clipped(_searchsorted(r, knots, x, "right") - 1, 0, last)


def _table(r: Recorder, values: Any) -> Any:
    """For reading at computed positions."""
    values = as_array(r, values)
    return (
        values
        if max(values.shape) <= FEW
        else stored(values)
        if isinstance(values, Traced)
        else values.by_parts(stored)
    )


def _linear(r: Recorder, x: Traced, xp: Any, fp: Any) -> Any:
    """The end segments go on. Further axes of `fp` follow those of x."""
    xp, fp = _table(r, xp), _table(r, fp)
    if len(xp) != len(fp):
        raise ValueError("the knots and their values differ in length.")
    if len(xp) == 1:
        return fp[clipped(x, 0, 0)]
    k, more = _interval(r, xp, x), (..., *[None] * (fp.ndim - 1))
    slopes = np.diff(fp, axis=0) / np.diff(xp)[more]
    real = r.real_or_none(slopes)
    slope = (
        (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k])[more]
        if real is None
        else as_array(r, np.nan_to_num(real, nan=np.nan, posinf=0, neginf=0))[k]
    )
    return fp[k] + (x - xp[k])[more] * slope


def _outside(x: Any, low: Any, high: Any, inside: Any, left: Any, right: Any) -> Any:
    """None leaves a side as it is."""
    more = (..., *[None] * (inside.ndim - x.ndim))
    inside = inside if left is None else np.where((x < low)[more], left, inside)
    return inside if right is None else np.where((x > high)[more], right, inside)


def _interp(r: Recorder, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp = r.lift(x), r.lift(xp)
    return _outside(x, xp[0], xp[-1], _linear(r, np.clip(x, xp[0], xp[-1]), xp, fp), left, right)


def basis(knot: Callable[[int], Any], degree: int, x: Any) -> list[Any]:
    """The B-splines that are not zero between `knot(0)` and `knot(1)`, by de Boor's recurrence."""
    knot, weights = functools.cache(knot), [1.0]
    for d in range(1, degree + 1):
        terms = [weight / (knot(k + 1) - knot(k + 1 - d)) for k, weight in enumerate(weights)]
        falling = [(knot(k + 1) - x) * term for k, term in enumerate(terms)]
        rising = [(x - knot(k + 1 - d)) * term for k, term in enumerate(terms)]
        weights = [falling[0], *map(operator.add, rising, falling[1:]), rising[-1]]
    return weights


def weighted(
    read: Callable[[tuple[int, ...]], Any], weights: Sequence[Sequence[Any]], taps: tuple[int, ...] = ()
) -> Any:
    """The sum of `read(taps)` over a cell, with a weight for each tap along each axis."""
    if len(taps) == len(weights):
        return read(taps)
    return functools.reduce(
        operator.add, (w * weighted(read, weights, (*taps, k)) for k, w in enumerate(weights[len(taps)]))
    )


def _tensor(r: Recorder, knots: Sequence[Any], coefficients: Any, degrees: Sequence[int], xs: Sequence[Any]) -> Any:
    """A B-spline, which goes on beyond its ends."""
    table, firsts, weights = _table(r, coefficients), [], []
    more = (..., *[None] * (table.ndim - len(xs)))
    for t, k, x in zip(knots, degrees, map(r.lift, xs), strict=True):
        t = r.lift(t)
        firsts.append(first := _interval(r, t[k : len(t) - k], x, is_continuous=k > 0))
        weights.append([r.lift(w)[more] for w in basis(lambda j, t=t, at=first + k: t[at + j], k, x)])  # type: ignore[misc]
    return weighted(lambda taps: table[tuple(map(operator.add, firsts, taps))], weights)


def _extrapolated(x: Traced, low: Any, high: Any, extrapolate: Any, function: Callable[[Traced], Any]) -> Any:
    if isinstance(extrapolate, str):
        return function(low + (x - low) % (high - low))
    return function(x) if extrapolate else _outside(x, low, high, function(x), np.nan, np.nan)


def _polynomials(r: Recorder, spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    spline = spline.derivative(nu) if nu else spline

    def horner(x: Traced) -> Any:
        k = _interval(r, spline.x, x, is_continuous=False)
        offset = (x - r.lift(spline.x)[k])[(..., *[None] * (spline.c.ndim - 2))]
        return functools.reduce(lambda total, c: total * offset + c, (as_array(r, row)[k] for row in spline.c))

    found = _extrapolated(
        r.lift(x), spline.x[0], spline.x[-1], spline.extrapolate if extrapolate is None else extrapolate, horner
    )
    return _at_axis(found, np.ndim(x), spline.axis)


def _at_axis(values: Any, ndim: int, axis: int) -> Any:
    """With its first `ndim` axes at that place."""
    return np.moveaxis(values, range(ndim), range(axis, axis + ndim)) if axis else values


class Spline:
    """A B-spline whose coefficients depend on parameters, with the attributes of SciPy's."""

    def __init__(self, r: Recorder, t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> None:
        self.recorder, self.t, self.k, self.extrapolate = r, _table(r, t), k, extrapolate
        self.axis = axis % np.ndim(c := as_array(r, c))
        self.c = _table(r, np.moveaxis(c, axis, 0))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.t, self.c, self.k))

    def derivative(self, nu: int = 1) -> "Spline":
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k
        for _ in range(nu):
            t, c, k = (
                t[1:-1],
                np.diff(c, axis=0) * (k / (t[k + 1 : -1] - t[1 : -k - 1]))[(..., *[None] * (c.ndim - 1))],
                k - 1,
            )
        return Spline(self.recorder, t, np.moveaxis(c, 0, self.axis), k, self.extrapolate, self.axis)

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        r, s = self.recorder, self.derivative(nu) if nu else self
        mode = self.extrapolate if extrapolate is None else extrapolate
        found = _extrapolated(r.lift(x), s.t[s.k], s.t[-s.k - 1], mode, lambda x: _tensor(r, [s.t], s.c, [s.k], [x]))
        return _at_axis(found, np.ndim(r.gathered(x)), self.axis)


def _through(
    r: Recorder,
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Spline:
    """`make_interp_spline`."""
    if k == 1:
        return Spline(r, np.concatenate([(x := r.lift(x))[:1], x, x[-1:]]), y, 1, True, axis)
    x, y, knots = r.lift(x), as_array(r, y), r.real_or_none(x)
    is_cubic = k == 3 and t is None and bc_type in cubics.ENDS and y.ndim == 1 and isinstance(y, Traced)
    if is_cubic and len(x) > (3 if knots is None else FEW):
        return _hermite(r, x, y, cubics.smooth_slopes(r, x, y, bc_type))
    if knots is None or bc_type not in cubics.ENDS:
        raise TraceError(
            "it makes a spline with given or periodic ends, or with fitted knots and a degree of 2, 4 or 5."
        )
    make = functools.partial(_scipy().make_interp_spline, knots, k=k, t=t, bc_type=bc_type)
    return Spline(r, make(np.zeros(len(knots))).t, by_matrix(r, lambda y: make(y).c, y, axis), k, True, axis)


def _hermite(r: Recorder, x: Any, y: Any, dydx: Any, *, extrapolate: Any = None) -> Spline:
    if np.ndim(y := r.lift(y)) != 1 or len(y) < 3:
        raise TraceError("it lays cubics through fitted values that are not one row of three or more.")
    return Spline(r, *cubics.hermite(r.lift(x), y, r.lift(dydx)), 3, True if extrapolate is None else extrapolate)


def _pchip(r: Recorder, x: Any, y: Any, *, extrapolate: Any = None) -> Spline:
    return _hermite(r, x, y, cubics.monotone_slopes(r.lift(x), r.lift(y)), extrapolate=extrapolate)


def _cubic_spline(
    r: Recorder, x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Spline:
    is_plain = bc_type == "not-a-knot"
    spline = _through(r, x, y, min(3, len(x) - 1) if is_plain else 3, None, None if is_plain else bc_type, axis)
    spline.extrapolate = True if extrapolate is None else extrapolate
    return spline


def _splev(r: Recorder, x: Any, tck: Any, der: int = 0, ext: Any = 0) -> Any:
    spline = Spline(r, *(tck.tck if hasattr(tck, "tck") else tck)) if not isinstance(tck, Spline) else tck
    x, low, high = r.lift(x), spline.t[spline.k], spline.t[-spline.k - 1]
    ext = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3}.get(ext, ext)
    fill = {1: 0.0, 2: np.nan}.get(ext)
    return _outside(x, low, high, spline(np.clip(x, low, high) if ext == 3 and not der else x, der, True), fill, fill)


def _exactly_through(r: Recorder, x: Any, y: Any, k: int, s: Any) -> Spline:
    if s or k % 2 == 0:
        raise TraceError("it smooths values that depend on parameters by a spline, or gives that an even degree.")
    return _through(r, x, y, k)


def _univariate(r: Recorder, x: Any, y: Any, *, k: int = 3, s: Any = 1, ext: Any = 0) -> Callable[..., Any]:
    spline = _exactly_through(r, x, y, k, s)
    return lambda x, nu=0: _splev(r, x, spline, nu, ext)


def _interp1d(
    r: Recorder, x: Any, y: Any, kind: Any = "linear", axis: int = -1, copy: bool = True, bounds_error: Any = None,
    fill_value: Any = np.nan, assume_sorted: bool = False,
) -> Callable[[Any], Any]:  # fmt: skip
    axis %= np.ndim(y := as_array(r, y))
    x, y, degree = (
        r.lift(x),
        np.moveaxis(y, axis, 0),
        {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}.get(kind, kind),
    )
    if (real := r.real_or_none(x)) is not None and not assume_sorted:
        x, y = r.lift(np.sort(real)), y[np.argsort(real, kind="stable")]
    if isinstance(degree, int) and degree > 1:
        is_real = real is not None and (values := r.real_or_none(y)) is not None
        inside = (
            evaluator(r, _scipy().make_interp_spline(r.real(x), values, degree))
            if is_real
            else _through(r, x, y, degree)
        )
    elif degree in ("linear", 1):
        inside = functools.partial(_linear, r, xp=x, fp=y)
    else:
        edges = x[1:] if degree in (0, "previous") else x[:-1] if degree == "next" else x[1:] / 2 + x[:-1] / 2
        side = "left" if degree in ("next", "nearest") else "right"

        def inside(new: Any) -> Any:
            return _table(r, y)[_searchsorted(r, edges, new, side)]

    if isinstance(fill_value, str):
        fills = np.nan if degree == "previous" else None, np.nan if degree == "next" else None
    else:
        fills = (
            (np.nan,) * 2
            if bounds_error or bounds_error is None
            else fill_value
            if isinstance(fill_value, tuple)
            else (fill_value,) * 2
        )  # type: ignore[assignment]
    return lambda new: _at_axis(_outside(new := r.lift(new), x[0], x[-1], inside(new), *fills), new.ndim, axis)


def _on_grid(
    r: Recorder, points: Any, values: Any, method: str = "linear", bounds_error: bool = True, fill_value: Any = np.nan
) -> Callable[..., Any]:
    """`RegularGridInterpolator`."""
    grid, table = [np.asarray(each, float) for each in r.real(points)], as_array(r, values)
    for axis in (axis for axis, knots in enumerate(grid) if knots[0] > knots[-1]):
        grid[axis], table = grid[axis][::-1], np.flip(table, axis)

    def evaluate(xi: Any, method: str = method, spline: Any = None) -> Any:
        xs: Any = (
            np.broadcast_arrays(*map(r.lift, xi))
            if isinstance(xi, tuple)
            else np.moveaxis(_points(r.lift(xi), len(grid)), -1, 0)
        )
        if method == "nearest":
            found = _table(r, table)[tuple(_nearest(r, r.lift(t), r.lift(x)) for t, x in zip(grid, xs, strict=True))]
        elif method in ("linear", "slinear"):
            found = _tensor(r, [np.pad(t, 1, "edge") for t in grid], table, [1] * len(grid), xs)
        elif method in ("cubic", "quintic"):
            spline = spline or _scipy().RegularGridInterpolator(grid, r.real(table), method)._spline
            found = _tensor(r, spline.t, spline.c, spline.k, xs)
        else:
            raise TraceError(
                f"it interpolates on a grid by {method!r}. These compile: nearest, linear, cubic, quintic."
            )
        fill = np.nan if bounds_error else fill_value
        for t, x in zip(grid, xs, strict=True):
            found = _outside(r.lift(x), t[0], t[-1], found, fill, fill)
        return found

    return evaluate


def _nearest(r: Recorder, knots: Traced, x: Traced) -> Any:
    k = _interval(r, knots, x)
    return np.where((x - knots[k]) / (knots[k + 1] - knots[k]) <= 0.5, k, k + 1)


def _points(xi: Traced, dimensions: int) -> Any:
    return xi.reshape(-1, dimensions) if xi.ndim == 1 else xi


def _bivariate(r: Recorder, spline: Any, x: Any, y: Any, *, grid: bool = True) -> Any:
    (*knots, c), degrees = spline.tck, spline.degrees
    xs = (np.atleast_1d(r.lift(x))[:, None], np.atleast_1d(r.lift(y))) if grid else (r.lift(x), r.lift(y))
    shape = [len(t) - k - 1 for t, k in zip(knots, degrees, strict=True)]
    return _tensor(
        r, knots, c.reshape(shape), degrees, [np.clip(x, t[0], t[-1]) for x, t in zip(xs, knots, strict=True)]
    )


def evaluator(r: Recorder, spline: Any) -> Any:
    """What calling one of SciPy's objects does to stand-ins; None if it is unknown."""
    scipy = _scipy()
    if isinstance(spline, scipy.PPoly):
        return functools.partial(_polynomials, r, spline)
    if isinstance(spline, scipy.BSpline):
        if spline.c.ndim == 1 and spline.t[spline.k] < spline.t[spline.k + 1] and spline.c.dtype.kind == "f":
            pieces = scipy.PPoly.from_spline(spline)
            inner = slice(spline.k, len(pieces.x) - spline.k)
            return evaluator(
                r, scipy.PPoly(pieces.c[:, inner][:, : len(pieces.x[inner]) - 1], pieces.x[inner], spline.extrapolate)
            )
        return Spline(r, spline.t, np.moveaxis(spline.c, 0, spline.axis), spline.k, spline.extrapolate, spline.axis)
    if isinstance(spline, scipy.UnivariateSpline):
        return lambda x, nu=0, ext=None: _splev(r, x, spline._eval_args, nu, spline.ext if ext is None else ext)
    if isinstance(spline, scipy.interp1d):
        kind = spline._spline.k if spline._kind == "spline" else spline._kind
        return _interp1d(r, spline.x, spline.y, kind, spline.axis, True, spline.bounds_error, spline.fill_value, True)
    if isinstance(spline, scipy.RegularGridInterpolator):
        rule = _on_grid(r, spline.grid, spline.values, spline.method, spline.bounds_error, spline.fill_value)
        return lambda xi, method=None: rule(xi, method) if method else rule(xi, spline=getattr(spline, "_spline", None))
    if isinstance(spline, scipy.BivariateSpline):
        return functools.partial(_bivariate, r, spline)
    return None


RULES: Rules = {
    "numpy": {
        "interp": _interp,
        "searchsorted": _searchsorted,
        "digitize": lambda r, x, bins, right=False: _searchsorted(r, bins, x, "left" if right else "right"),
    },
    "scipy.interpolate": {
        "interp1d": _interp1d,
        "CubicSpline": _cubic_spline,
        "CubicHermiteSpline": _hermite,
        "PchipInterpolator": _pchip,
        "pchip_interpolate": lambda r, xi, yi, x: _pchip(r, xi, yi)(x),
        "make_interp_spline": _through,
        "BSpline": Spline,
        "UnivariateSpline": _univariate,
        "InterpolatedUnivariateSpline": functools.partial(_univariate, s=0),
        "splrep": lambda r, x, y, *, k=3, s=0: _exactly_through(r, x, y, k, s),
        "splev": _splev,
        "RegularGridInterpolator": _on_grid,
        "interpn": lambda r, points, values, xi, *args, **options: _on_grid(r, points, values, *args, **options)(xi),
    },
}
