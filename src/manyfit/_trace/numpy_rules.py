"""NumPy's functions in terms of the few that an expression has. Each takes the recorder first."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .._expr.operations import OPERATIONS, RELATIONS
from .recorder import BaseRecorder
from .stand_ins import StandIn, Traced

LARGEST_UNROLLED_POWER = 64
# NumPy's names for those of `math`.
MATH_NAMES = {"pow": "power"} | {f"a{name[3:]}": name for name in OPERATIONS if name.startswith("arc")}
# The function that each ufunc's `reduce` is.
FOLDS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}


def _truth(value: Traced) -> Traced:
    value.is_truth = True
    return value


def _comparison(name: str, *, swapped: bool = False) -> Callable[..., Traced]:
    return lambda r, a, b: _truth(r.apply(name, *((b, a) if swapped else (a, b))))


def _not(r: BaseRecorder, a: Any) -> Traced:
    return _truth(r.apply("equal", a, r.const(0)))


def _or(r: BaseRecorder, a: Any, b: Any) -> Traced:
    return _truth(r.apply("where", a, r.const(1), _not(r, _not(r, b))))


def _and(r: BaseRecorder, a: Any, b: Any) -> Traced:
    return _truth(r.apply("where", a, _not(r, _not(r, b)), r.const(0)))


def _xor(r: BaseRecorder, a: Any, b: Any) -> Traced:
    return _not(r, r.apply("equal", _not(r, a), _not(r, b)))


def _on_truths(function: Callable[..., Traced]) -> Callable[..., Traced]:
    def checked(r: BaseRecorder, *operands: Any) -> Traced:
        lifted = [r.lift(operand) for operand in operands]
        if not all(operand.is_truth for operand in lifted):
            raise TypeError("&, |, ^ and ~ work on comparisons, not on numbers. For a power, write **.")
        return function(r, *lifted)

    return checked


def _unless_both_truths(name: str, logic: Callable[..., Traced]) -> Callable[..., Traced]:
    """In NumPy the sum of two booleans is their `or`, and the product their `and`."""

    def function(r: BaseRecorder, a: Any, b: Any) -> Traced:
        a, b = r.lift(a), r.lift(b)
        return logic(r, a, b) if a.is_truth and b.is_truth else r.apply(name, a, b)

    return function


def _power(r: BaseRecorder, base: Any, exponent: Any) -> Traced:
    """Whole and half powers become products, which are faster and hold for negative bases."""
    is_number = isinstance(exponent, int | float | np.integer | np.floating)
    if not (is_number and abs(exponent) <= LARGEST_UNROLLED_POWER and 2 * exponent == int(2 * exponent)):
        return r.apply("power", base, exponent)
    if exponent < 0:
        return r.apply("divide", r.const(1), _power(r, base, -exponent))
    if exponent == 2:
        return r.apply("square", base)
    if exponent in (0, 1):
        return base.astype(float) if exponent else _full_like(r, base, 1, float)
    if exponent % 1:
        root = r.apply("sqrt", base)
        return root if exponent < 1 else root * _power(r, base, int(exponent))
    square = r.apply("square", _power(r, base, exponent // 2))
    return square * base if exponent % 2 else square


def _extreme(*, largest: bool, skips_nan: bool) -> Callable[..., Traced]:
    def function(r: BaseRecorder, a: Any, b: Any) -> Traced:
        a, b = r.lift(a), r.lift(b)
        chosen = r.apply("where", b <= a if largest else a <= b, a, b)
        return r.apply("where", b == b if skips_nan else a == a, chosen, a)

    return function


_maximum, _minimum = _extreme(largest=True, skips_nan=False), _extreme(largest=False, skips_nan=False)


def _remainder(r: BaseRecorder, a: Any, b: Any) -> Traced:
    b, zero = r.lift(b), r.const(0)
    rest = r.apply("fmod", a, b)
    return r.apply("where", (rest != zero) & ((rest < zero) != (b < zero)), rest + b, rest)


def _heaviside(r: BaseRecorder, a: Any, at_zero: Any) -> Traced:
    a, zero = r.lift(a), r.const(0)
    return r.apply("where", a == zero, at_zero, r.apply("where", a == a, a > zero, a))


def _sign(r: BaseRecorder, a: Traced) -> Traced:
    return r.apply("where", a == a, r.apply("subtract", a > r.const(0), a < r.const(0)), a)


def _logaddexp(r: BaseRecorder, a: Any, b: Any) -> Traced:
    a, b = r.lift(a), r.lift(b)
    larger, smaller = r.apply("where", a < b, b, a), r.apply("where", a < b, a, b)
    return larger + r.apply("log1p", r.apply("exp", smaller - larger))


def _scaled(name: str, inner: float = 1, outer: float = 1) -> Callable[..., Traced]:
    return lambda r, a: r.apply(name, a * r.const(inner)) * r.const(outer)


UFUNCS: dict[str, Callable[..., Traced]] = {
    "add": _unless_both_truths("add", _or),
    "multiply": _unless_both_truths("multiply", _and),
    **{name: _comparison(name) for name in RELATIONS},
    "greater": _comparison("less", swapped=True),
    "greater_equal": _comparison("less_equal", swapped=True),
    "not_equal": lambda r, a, b: _not(r, r.apply("equal", a, b)),
    **{f"logical_{name}": f for name, f in (("and", _and), ("or", _or), ("xor", _xor), ("not", _not))},
    **{f"bitwise_{name}": _on_truths(f) for name, f in (("and", _and), ("or", _or), ("xor", _xor))},
    "invert": _on_truths(_not),
    "isnan": lambda r, a: a != a,
    "isfinite": lambda r, a: abs(a) < r.const(math.inf),
    "isinf": lambda r, a: abs(a) == r.const(math.inf),
    "power": _power,
    "float_power": _power,
    "positive": lambda r, a: a.copy(),
    "fabs": lambda r, a: abs(a),
    "reciprocal": lambda r, a: r.const(1) / a,
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": _extreme(largest=True, skips_nan=True),
    "fmin": _extreme(largest=False, skips_nan=True),
    "remainder": _remainder,
    "floor_divide": lambda r, a, b: r.apply("rint", (a - _remainder(r, a, b)) / b),
    "ceil": lambda r, a: -r.apply("floor", -a),
    "trunc": lambda r, a: _sign(r, a) * r.apply("floor", abs(a)),
    "heaviside": _heaviside,
    "sign": _sign,
    "logaddexp": _logaddexp,
    "exp2": _scaled("exp", inner=math.log(2)),
    "log2": _scaled("log", outer=1 / math.log(2)),
    "log10": _scaled("log", outer=1 / math.log(10)),
    **dict.fromkeys(("deg2rad", "radians"), lambda r, a: a * r.const(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda r, a: a * r.const(180 / math.pi)),
    "conjugate": lambda r, a: r.lift(a).copy(),
    "copysign": lambda r, a, b: r.apply("where", r.const(1) / b + b < r.const(0), -abs(r.lift(a)), abs(r.lift(a))),
}


def _clip(r: BaseRecorder, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Traced:
    for limit, extreme in ((a_min, _maximum), (min, _maximum), (a_max, _minimum), (max, _minimum)):
        if limit is not None:
            a = extreme(r, a, limit)
    return r.lift(a)


def _full_like(r: BaseRecorder, a: Any, fill_value: Any, dtype: Any = None) -> Traced:
    r.computes_in(dtype)
    filled = r.lift(fill_value).astype(float)
    filled.shape = np.broadcast_shapes(a.shape, filled.shape)
    kind = np.dtype(a.dtype if dtype is None else dtype).kind
    return filled.astype(bool if kind == "b" else complex) if kind in "bc" and r.is_model else filled


def _sinc(r: BaseRecorder, x: Traced) -> Traced:
    angle = x * r.const(math.pi)
    square = r.apply("square", angle)
    series = r.const(1)  # near zero the quotient's derivative is lost to cancellation
    for n in range(10, 0, -2):
        series = r.const(1) - series * square * r.const(1 / (n * (n + 1)))
    return r.apply("where", square < r.const(0.04), series, r.apply("sin", angle) / angle)


def _polyval(r: BaseRecorder, p: Any, x: Any) -> Traced:
    first, *rest = p
    result = first + 0 * x if np.iscomplexobj(x) else _full_like(r, r.lift(x), first, float)
    for coefficient in rest:
        result = result * x + coefficient
    return result


def _piecewise(r: BaseRecorder, x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Traced:
    """A later condition overrides an earlier one, and one function more than there are conditions is the default."""
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    values = [f(r.lift(x).copy(), *args, **options) if callable(f) else f for f in funclist]
    result = _full_like(r, r.lift(x), values.pop() if len(values) == len(conditions) + 1 else r.const(0))
    for condition, value in zip(conditions, values, strict=True):
        result = r.apply("where", condition, value, result)
    return result


def _select(r: BaseRecorder, condlist: Any, choicelist: Any, default: Any = 0) -> Traced:
    for condition, value in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = r.apply("where", condition, value, default)
    return default


def _entries(table: Any) -> Any:
    """By position, whatever its labels."""
    if isinstance(table, StandIn) and len(table) <= 16:
        return [cast(Any, table)[k] for k in range(len(table))]
    return table if isinstance(table, list | tuple) else np.asarray(table)


def _interp(r: BaseRecorder, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Traced:
    x = r.lift(x)
    xp, fp = (_entries(table) for table in (xp, fp))
    if len(xp) != len(fp) or len(xp) < 2:
        raise ValueError("np.interp needs two knots or more, and a value for each.")
    if any(hasattr(entry, "recorder") for table in (xp, fp) if isinstance(table, list | tuple) for entry in table):
        inside = r.lift(fp[0])  # knots or values are parameters
        for x0, x1, y0, y1 in zip(xp, xp[1:], fp, fp[1:], strict=False):
            inside = r.apply("where", x >= x0, y0 + (x - x0) * ((y1 - y0) / (x1 - x0)), inside)
    else:
        knots, values = np.asarray(xp, float), np.asarray(fp, float)
        if not (np.diff(knots) > 0).all() or 3 * len(knots) >= 2**23:
            raise ValueError("np.interp needs increasing knots, two million at most.")
        start, length = r.table(np.concatenate([knots, values, np.diff(values) / np.diff(knots)])), r.lift(len(knots))
        place = r.apply("segment", x, start, length)
        knot, value, slope = (r.apply("lookup", each) for each in (place, place + length, place + length + length))
        inside = value + (x - knot) * slope
    inside = r.apply("where", x < xp[0], fp[0] if left is None else left, inside)
    return r.apply("where", x > xp[-1], fp[-1] if right is None else right, inside)


def _where(r: BaseRecorder, condition: Any, a: Any, b: Any) -> Traced:
    condition, a, b = r.lift(condition), r.lift(a), r.lift(b)
    chosen = r.apply("where", condition, a, b)
    return _truth(chosen) if a.is_truth and b.is_truth else chosen


def _nan_to_num(
    r: BaseRecorder, x: Any, copy: bool = True, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Any:
    """Infinities stay unless they are given values: float32 does not hold NumPy's, and no fit can use them."""
    x = r.lift(x)
    result = r.apply("where", x == x, x, r.const(0) if nan is None else nan)
    for infinity, value in ((math.inf, posinf), (-math.inf, neginf)):
        if value is not None:
            result = r.apply("where", x == r.const(infinity), value, result)
    if not copy and x.shape:
        x.overwrite(result)
    return result


def _isclose(r: BaseRecorder, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Traced:
    a, b = r.lift(a), r.lift(b)
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


def _round(r: BaseRecorder, a: Any, decimals: int = 0) -> Traced:
    return r.apply("rint", a * 10.0**decimals) / 10.0**decimals if decimals else r.apply("rint", a)


# They act on each point alone.
ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "clip": _clip,
    "sinc": _sinc,
    "polyval": _polyval,
    "piecewise": _piecewise,
    "select": _select,
    "interp": _interp,
    "nan_to_num": _nan_to_num,
    "isclose": _isclose,
    **dict.fromkeys(("round", "around"), _round),
    "i0": lambda r, x: r.compute("i0", x),
    "angle": lambda r, z, deg=False: np.degrees(r.compute("angle", z)) if deg else r.compute("angle", z),
    "imag": lambda r, a: a.imag,
    "empty_like": lambda r, a, dtype=None: _full_like(r, a, r.const(0), dtype),
    "full_like": _full_like,
    "zeros_like": lambda r, a, dtype=None: _full_like(r, a, r.const(0), dtype),
    "ones_like": lambda r, a, dtype=None: _full_like(r, a, r.const(1), dtype),
    "copy": lambda r, a: a.copy(),
    "real": lambda r, a: a.real,
}

# These only ask a stand-in, of any kind.
QUESTIONS: dict[str, Callable[..., Any]] = {
    "ravel": lambda r, a, order="C": a.ravel(order),
    "reshape": lambda r, a, shape, order="C": a.reshape(shape, order=order),
    "shape": lambda r, a: a.shape,
    "size": lambda r, a, axis=None: a.size if axis is None else a.shape[axis],
    "ndim": lambda r, a: a.ndim,
    "iscomplexobj": lambda r, x: x.dtype.kind == "c",
    "isrealobj": lambda r, x: x.dtype.kind != "c",
    "result_type": lambda r, *all: np.result_type(*(getattr(each, "dtype", each) for each in all)),
}
