"""All that is known of each operation of an expression, in one row.

A new function needs its kernel form in `_lang.maths` and a row under its name in NumPy or in scipy.special.
"""

import importlib
import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._lang import I32, Value, Var, constant, loop, maths, select
from .._lang.builder import current
from .._lang.maths import special
from .graph import LEAVES, Expression


class At(NamedTuple):
    """Where a slope is taken: the first and last operands, the result, and what differs from point to point."""

    a: Value
    b: Value
    y: Value
    a_varies: bool
    b_varies: bool
    varies: bool
    operands: tuple[Value, ...]


# The derivative by one operand: a number that is the same for all points, times a value, and whether that varies.
Slope = Callable[[At], tuple[Value | float, Value, bool]]


class Operation(NamedTuple):
    in_kernel: Callable[..., Value]
    slopes: tuple[Slope | None, ...]  # one for each operand; None where the result is a step function of it
    in_numpy: Callable[..., Any] | None = None  # if it is not the library's function of the same name
    library: str = "numpy"
    cost: int = 15  # roughly, in instructions
    in_formulas: bool = True  # by name
    reads_numbers: bool = False  # both forms take the expression's numbers first
    is_unbounded: bool = False  # its slope may overflow, or be infinite with its value
    is_singular: bool = False  # even a finite value can have an infinite slope
    is_periodic: bool = False  # or oscillates; the period is the second operand, if there is one
    jumps: bool = False  # an operand's last bit can decide the result
    is_exact: bool = False  # it does not round
    is_sum: bool = False  # of its operands, with either sign
    is_product: bool = False
    may_underflow: bool = False
    has_absolute_error: bool = False  # it is accurate relative to one, rather than to its value
    may_wrap: bool = False  # in NumPy's integers

    def __call__(self, *operands: Value) -> Value:
        return self.in_kernel(*operands)


def _unary(in_kernel: Callable[..., Value], slope: Callable[[Value, Value], Value], **facts: Any) -> Operation:
    """`slope` takes the operand and the function's value."""
    return Operation(in_kernel, (lambda at: (1, slope(at.a, at.y), at.varies),), **facts)


_special = partial(_unary, library="scipy.special")
_operator = partial(Operation, cost=1, in_formulas=False)
_stepwise = partial(Operation, jumps=True, is_exact=True, in_formulas=False)

RELATIONS: dict[str, Callable[..., Value]] = {"less": operator.lt, "less_equal": operator.le, "equal": operator.eq}


def _comparison(relation: Callable[..., Value]) -> Operation:
    return _stepwise(lambda a, b: select(relation(a, b), constant(1, a.type), 0), (None, None), cost=1)


def _constant_slope(sign: int) -> Slope:
    return lambda at: (sign, constant(1, at.y.type), False)


_PLUS, _MINUS = _constant_slope(1), _constant_slope(-1)
_ERF_SLOPE = 2 / math.sqrt(math.pi)  # at zero


def _by_divisor(at: At) -> tuple[Value | float, Value, bool]:
    inverse = maths.reciprocal(at.b)
    return (-1, at.y * inverse, at.varies) if at.b_varies else (-(inverse * inverse), at.a, at.varies)


def _faddeeva(part: int) -> Operation:
    """The real (0) or the imaginary (1) part of w(a + ib). Its slopes follow from the Cauchy-Riemann equations."""

    def value(a: Any, b: Any) -> Any:
        return special.faddeeva(a, b)[part]

    slopes: tuple[Slope, Slope] = (
        lambda at: (1, special.faddeeva_slope(at.a, at.b)[part], at.varies),
        lambda at: (1 if part else -1, special.faddeeva_slope(at.a, at.b)[1 - part], at.varies),
    )
    return Operation(value, slopes, value, cost=100, in_formulas=False, has_absolute_error=True)


def _from_maths(module: str, name: str, operands: int = 1, *, has_order: bool = False, **facts: Any) -> Operation:
    """A function of scipy.special whose kernel form returns its value and all its slopes; the unused are dead code.

    If it `has_order`, that is its first operand, which must not depend on a parameter.
    """

    def results(*values: Value) -> Any:
        function = getattr(importlib.import_module(f"{maths.__name__}.{module}"), name)
        return current().once((function, *(value.node for value in values)), lambda: function(*values))

    def slope(side: int) -> Slope | None:
        return None if has_order and not side else lambda at: (1, results(*at.operands)[1 + side], at.varies)

    slopes = tuple(map(slope, range(operands)))
    return Operation(lambda *values: results(*values)[0], slopes, library="scipy.special", **facts)


def _lambertw(part: str) -> Operation:
    def in_numpy(branch: float, z: Any) -> Any:
        return getattr(importlib.import_module("scipy.special").lambertw(z, np.rint(branch)), part)

    facts: dict[str, Any] = {"in_numpy": in_numpy, "cost": 200, "in_formulas": False, "is_singular": True}
    return _from_maths("lambert", f"lambertw_{part}", 2, has_order=True, **facts)


_bessel = partial(_from_maths, "bessel", operands=2, has_order=True, cost=500, is_singular=True, may_underflow=True)
_incomplete = partial(_from_maths, "incomplete", cost=600, is_singular=True, may_underflow=True)

OPERATIONS: dict[str, Operation] = {
    "add": _operator(operator.add, (_PLUS, _PLUS), is_sum=True, may_wrap=True),
    "subtract": _operator(operator.sub, (_PLUS, _MINUS), is_sum=True, may_wrap=True),
    "negative": _operator(operator.neg, (_MINUS,), is_sum=True, is_exact=True, may_wrap=True),
    "absolute": _unary(abs, lambda x, y: maths.copysign(constant(1, x.type), x), cost=1, is_sum=True, is_exact=True),
    "multiply": _operator(
        operator.mul,
        (lambda at: (1, at.b, at.b_varies), lambda at: (1, at.a, at.a_varies)),
        is_product=True,
        may_underflow=True,
        may_wrap=True,
    ),
    "square": Operation(
        lambda a: a * a, (lambda at: (2, at.a, at.varies),), cost=1, is_product=True, may_underflow=True, may_wrap=True
    ),
    "divide": _operator(
        operator.truediv,
        (lambda at: (1, maths.reciprocal(at.b), at.b_varies), _by_divisor),
        cost=15,
        may_underflow=True,
    ),
    **{name: _comparison(relation) for name, relation in RELATIONS.items()},
    # Its derivative is chosen as its value is, and has no slopes.
    "where": Operation(lambda condition, a, b: select(condition != 0, a, b), (None,) * 3, cost=1, is_exact=True),
    "floor": _stepwise(maths.floor, (None,), in_formulas=True),
    "rint": _stepwise(maths.rint, (None,)),
    "fmod": _stepwise(
        maths.fmod, (_PLUS, lambda at: (-1, maths.rint((at.a - at.y) / at.b), at.varies)), is_periodic=True
    ),
    "power": Operation(
        maths.power,
        (
            lambda at: (1, at.b * at.y / at.a if at.varies else at.b * maths.power(at.a, at.b - 1), at.varies),
            lambda at: (1, select(at.y == 0, 0, at.y * maths.log(abs(at.a))), at.varies),
        ),
        is_singular=True,
        may_underflow=True,
        may_wrap=True,
    ),
    "hypot": Operation(
        maths.hypot,
        (
            lambda at: (1, at.a * maths.reciprocal(at.y), at.varies),
            lambda at: (1, at.b * maths.reciprocal(at.y), at.varies),
        ),
        is_singular=True,
    ),
    "arctan2": Operation(
        maths.arctan2,
        (
            lambda at: (1, at.b * maths.reciprocal(at.a * at.a + at.b * at.b), at.varies),
            lambda at: (-1, at.a * maths.reciprocal(at.a * at.a + at.b * at.b), at.varies),
        ),
        is_singular=True,
    ),
    "sqrt": _unary(maths.sqrt, lambda x, y: maths.reciprocal(y) * 0.5, is_singular=True),
    "cbrt": _unary(maths.cbrt, lambda x, y: maths.reciprocal(y * y * 3), is_singular=True),
    "exp": _unary(maths.exp, lambda x, y: y, is_unbounded=True, may_underflow=True),
    "expm1": _unary(maths.expm1, lambda x, y: maths.exp(x), is_unbounded=True),
    "log": _unary(maths.log, lambda x, y: maths.reciprocal(x), is_unbounded=True),
    "log1p": _unary(maths.log1p, lambda x, y: maths.reciprocal(x + 1), is_unbounded=True),
    "sin": _unary(maths.sin, lambda x, y: maths.cos(x), is_periodic=True),
    "cos": _unary(maths.cos, lambda x, y: -maths.sin(x), is_periodic=True),
    "tan": _unary(maths.tan, lambda x, y: y * y + 1, is_periodic=True),
    "sinh": _unary(maths.sinh, lambda x, y: maths.cosh(x), is_unbounded=True),
    "cosh": _unary(maths.cosh, lambda x, y: maths.sinh(x), is_unbounded=True),
    "tanh": _unary(maths.tanh, lambda x, y: 1 - y * y),
    "arcsin": _unary(maths.arcsin, lambda x, y: maths.rsqrt(1 - x * x), is_singular=True),
    "arccos": _unary(maths.arccos, lambda x, y: -maths.rsqrt(1 - x * x), is_singular=True),
    "arctan": _unary(maths.arctan, lambda x, y: maths.reciprocal(x * x + 1)),
    "arcsinh": _unary(maths.arcsinh, lambda x, y: maths.rsqrt(x * x + 1)),
    "arccosh": _unary(maths.arccosh, lambda x, y: maths.rsqrt(x * x - 1), is_singular=True),
    "arctanh": _unary(maths.arctanh, lambda x, y: maths.reciprocal(1 - x * x), is_unbounded=True),
    "erf": _unary(maths.erf, lambda x, y: maths.exp(-(x * x)) * _ERF_SLOPE, in_numpy=np.vectorize(math.erf, "d")),
    "erfc": _unary(maths.erfc, lambda x, y: maths.exp(-(x * x)) * -_ERF_SLOPE, in_numpy=np.vectorize(math.erfc, "d")),
    "gammaln": _from_maths("gammas", "gammaln"),
    "gamma": _from_maths("gammas", "gamma", cost=100, is_unbounded=True, may_underflow=True),
    "rgamma": _from_maths("gammas", "rgamma", cost=100, is_singular=True, may_underflow=True),
    "psi": _from_maths("gammas", "psi", cost=150, is_unbounded=True),
    "beta": _from_maths("gammas", "beta", 2, cost=300, is_unbounded=True, may_underflow=True),
    "betaln": _from_maths("gammas", "betaln", 2, cost=300, is_unbounded=True),
    **{name: _incomplete(name, 2) for name in ("gammainc", "gammaincc", "stdtr")},
    "betainc": _incomplete("betainc", 3),
    "expi": _from_maths("integrals", "expi", cost=300, is_unbounded=True, may_underflow=True),
    "owens_t": _from_maths("integrals", "owens_t", 2, cost=400, may_underflow=True),
    "wrightomega": _from_maths("lambert", "wrightomega", cost=200, may_underflow=True),
    **{f"lambertw_{part}": _lambertw(part) for part in ("real", "imag")},
    # These four take no negative order or argument. The rules of the tracer reflect those.
    **{name: _bessel(name) for name in ("jv", "yv", "ive", "kve")},
    "j0": _special(partial(special.bessel_j, 0), lambda x, y: -special.bessel_j(1, x), is_periodic=True),
    "j1": _special(
        partial(special.bessel_j, 1), lambda x, y: special.bessel_j(0, x) - select(x == 0, 0.5, y / x), is_periodic=True
    ),
    "i0e": _special(
        partial(special.scaled_bessel_i, 0), lambda x, y: special.scaled_bessel_i(1, x) - maths.copysign(y, x)
    ),
    "i1e": _special(
        partial(special.scaled_bessel_i, 1),
        lambda x, y: special.scaled_bessel_i(0, x) - abs(y) - select(x == 0, 0.5, y / x),
    ),
    "wofz_real": _faddeeva(0),
    "wofz_imag": _faddeeva(1),
}


def _segment(numbers: Any, x: Value, start: Value, length: Value) -> Value:
    """The place of the last number that is not above x, by bisection; never the table's last."""
    low, high = Var(start.to(I32)), Var((start + length).to(I32) - 1)
    with loop() as go_on_if:
        go_on_if(high.value - low.value > 1)
        middle = (low.value + high.value) >> 1
        is_above = numbers[middle].to(x.type) > x
        low.value, high.value = select(is_above, low.value, middle), select(is_above, middle, high.value)
    return low.value.to(x.type)


def _segment_in_numpy(numbers: Any, x: Any, start: float, length: float) -> Any:
    return start + np.searchsorted(numbers[int(start) + 1 : int(start + length) - 1], x, side="right")


# With the steps that no function of the user's is named after: those of tables, and a complex result.
STEPS: dict[str, Operation] = OPERATIONS | {
    "segment": _stepwise(_segment, (None,) * 3, _segment_in_numpy, reads_numbers=True),
    "lookup": _stepwise(
        lambda numbers, place: numbers[place.to(I32)].to(place.type),
        (None,),
        lambda numbers, place: np.take(numbers, np.asarray(place, int)),
        reads_numbers=True,
    ),
    "complex": Operation(NotImplemented, (), lambda a, b: a + 1j * b, is_exact=True),  # kernels keep the parts apart
}


@lru_cache(256)
def operation_count(expression: Expression) -> int:
    """Roughly how many instructions one evaluation takes."""
    return sum(STEPS[step[0]].cost for step in expression if step[0] not in LEAVES)
