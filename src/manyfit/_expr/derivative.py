"""Exact derivatives of an expression with respect to some of its inputs, the parameters.

Forward mode, with zeros dropped. Each derivative is kept as a product: a `factor` that depends on no point, and a
`part` that does. A sum over points then needs only the parts, and takes the factors once at the end. For a Gaussian
spot, the five parts cost three multiplications.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._lang import maths
from .._lang.ir import Type
from .._lang.maths import special
from .._lang.values import Value, constant, is_nan, no_fuse, select
from .graph import LEAVES, Expression
from .in_kernel import leaf_value, operate

# The derivative of a function of one operand, from that operand and the function's value.
_SLOPES: dict[str, Callable[[Value, Value], Value]] = {
    "absolute": lambda x, y: maths.copysign(constant(1, x.type), x),
    "sqrt": lambda x, y: maths.reciprocal(y) * 0.5,
    "cbrt": lambda x, y: maths.reciprocal(y * y * 3),
    "exp": lambda x, y: y,
    "expm1": lambda x, y: maths.exp(x),
    "log": lambda x, y: maths.reciprocal(x),
    "log1p": lambda x, y: maths.reciprocal(x + 1),
    "sin": lambda x, y: maths.cos(x),
    "cos": lambda x, y: -maths.sin(x),
    "tan": lambda x, y: y * y + 1,
    "sinh": lambda x, y: maths.cosh(x),
    "cosh": lambda x, y: maths.sinh(x),
    "tanh": lambda x, y: 1 - y * y,
    "arcsin": lambda x, y: maths.rsqrt(1 - x * x),
    "arccos": lambda x, y: -maths.rsqrt(1 - x * x),
    "arctan": lambda x, y: maths.reciprocal(x * x + 1),
    "arcsinh": lambda x, y: maths.rsqrt(x * x + 1),
    "arccosh": lambda x, y: maths.rsqrt(x * x - 1),
    "arctanh": lambda x, y: maths.reciprocal(1 - x * x),
    "erf": lambda x, y: maths.exp(-(x * x)) * (2 / math.sqrt(math.pi)),
    "erfc": lambda x, y: maths.exp(-(x * x)) * (-2 / math.sqrt(math.pi)),
    "gammaln": lambda x, y: special.digamma(x),
    "j0": lambda x, y: -special.bessel_j(1, x),
    "j1": lambda x, y: special.bessel_j(0, x) - select(x == 0, 0.5, y / x),
    "i0e": lambda x, y: special.scaled_bessel_i(1, x) - maths.copysign(y, x),
    "i1e": lambda x, y: special.scaled_bessel_i(0, x) - abs(y) - select(x == 0, 0.5, y / x),
}
_STEPWISE = frozenset({"less", "less_equal", "equal", "floor", "rint", "segment", "lookup"})
# These can have a finite value and an infinite slope; the next can make a finite result of an infinite operand.
_SINGULAR = frozenset({"sqrt", "cbrt", "power", "hypot", "arcsin", "arccos", "arccosh", "arctan2"})
_UNBOUNDED = _SINGULAR | {"exp", "expm1", "log", "log1p", "sinh", "cosh", "arctanh"}


class _Tangent(NamedTuple):
    factor: Value
    part: Value
    may_be_infinite: bool = False


class Differentiated:
    """Make it outside the loop over points, where it computes all that depends on no point; call `at` inside.

    `parameters` maps the numbers of some inputs to their values. The derivative with respect to the j-th of them is
    `factors[j]` times the j-th part that `at` returns. The inputs in `constants` also depend on no point.
    """

    def __init__(
        self,
        expression: Expression,
        type: Type,
        parameters: Mapping[int, Value],
        numbers: Any = (),
        constants: Mapping[int, Value] | None = None,
    ) -> None:
        is_complex = expression[-1][0] == "complex"
        self._results = expression[-1][1:] if is_complex else (len(expression) - 1,)
        self._expression = expression = expression[:-1] if is_complex else expression
        self._numbers = numbers
        self._type = type
        self._order = list(parameters)
        self._one = constant(1, type)
        self._exact = _feeding_steps(expression)
        self._varies: list[bool] = []
        self._values: dict[int, Value] = {}
        self._tangents: dict[int, dict[int, _Tangent]] = {}
        steady = {**parameters, **(constants or {})}
        for place, (name, *operands) in enumerate(expression):
            if name in LEAVES:
                self._varies.append(name == "array" or (name == "input" and operands[0] not in steady))
            else:
                self._varies.append(any(self._varies[k] for k in operands))
            if not self._varies[place]:
                self._step(place, input=steady, number=numbers)
        # A dry run leaves the factors, and the reciprocals of steady divisors, here; the rest of it is dead code.
        dry = self._run(_StandIns(type, 0.25), _StandIns(type, 0.75))
        self.factors = [self._one if is_complex else tangent.factor for tangent in dry[0][1]]

    def at(
        self, inputs: Sequence[Value] | Mapping[int, Value], arrays: Sequence[Value] = ()
    ) -> tuple[Value, list[Value]]:
        """The value at one point, and the parts of its derivatives."""
        return self.components(inputs, arrays)[0]

    def components(self, inputs: Any, arrays: Sequence[Value] = ()) -> list[tuple[Value, list[Value]]]:
        """The same for the real result, or for each of a complex result's two parts."""
        results = self._run(inputs, arrays)
        return [
            (value, [t.part if len(results) == 1 else t.factor * t.part for t in tangents])
            for value, tangents in results
        ]

    def _run(self, inputs: Any, arrays: Any) -> list[tuple[Value, list[_Tangent]]]:
        for place, varies in enumerate(self._varies):
            if varies:
                self._step(place, input=inputs, array=arrays)
        none = _Tangent(constant(0, self._type), constant(0, self._type))
        return [(self._values[r], [self._tangents[r].get(k, none) for k in self._order]) for r in self._results]

    def _step(self, place: int, **leaves: Any) -> None:
        step = name, *operands = self._expression[place]
        if name in LEAVES:
            is_parameter = name == "input" and operands[0] in self._order
            self._values[place] = leaf_value(step, self._type, **leaves)
            self._tangents[place] = {operands[0]: _Tangent(self._one, self._one)} if is_parameter else {}
            return
        args = [self._values[k] for k in operands]
        by_reciprocal = name == "divide" and (not self._varies[operands[1]] or self._tangents[operands[1]])
        if by_reciprocal and self._varies[place] and place not in self._exact:
            self._values[place] = args[0] * maths.reciprocal(args[1])
        else:
            self._values[place] = operate(name, args, self._numbers)
        if name == "where":
            self._tangents[place] = self._chosen(*operands)
        else:
            self._tangents[place] = {} if name in _STEPWISE else self._chained(place)

    def _chained(self, place: int) -> dict[int, _Tangent]:
        name, *operands = self._expression[place]
        result: dict[int, _Tangent] = {}
        for side, operand in enumerate(operands):
            if not self._tangents[operand]:
                continue
            steady, slope, varies = self._slope(place, side)
            unbounded = varies and (name in _UNBOUNDED or (name == "divide" and self._varies[operands[1]]))
            for parameter, (factor, part, wild) in self._tangents[operand].items():
                if not varies:
                    factor = factor * slope
                elif name in _SINGULAR or (wild and name not in ("multiply", "square")):
                    part = part * slope
                    part = select(is_nan(part), 0, part)  # 0·∞, as in x**p at x = 0, where the limit is 0
                else:
                    part = part * slope
                term = _Tangent(factor * steady, part, wild or unbounded)
                result[parameter] = self._sum(result[parameter], term) if parameter in result else term
        return result

    def _slope(self, place: int, side: int) -> tuple[Value | float, Value, bool]:
        """The derivative by one operand, as a steady number times a value, and whether that value varies."""
        name, *operands = self._expression[place]
        y, varies = self._values[place], self._varies[place]
        a, b = self._values[operands[0]], self._values[operands[-1]]
        match name, side:
            case ("add", _) | ("subtract" | "fmod", 0):
                return 1, self._one, False
            case ("subtract", 1) | ("negative", 0):
                return -1, self._one, False
            case "multiply", _:
                return 1, (b, a)[side], self._varies[operands[1 - side]]
            case "square", 0:
                return 2, a, varies
            case "divide", 0:
                return 1, maths.reciprocal(b), self._varies[operands[1]]
            case "divide", 1 if not self._varies[operands[1]]:
                return -(maths.reciprocal(b) * maths.reciprocal(b)), a, varies
            case "divide", 1:
                return -1, y * maths.reciprocal(b), varies
            case "power", 0:
                return 1, b * y / a if varies else b * maths.power(a, b - 1), varies
            case "power", 1:
                return 1, select(y == 0, 0, y * maths.log(abs(a))), varies
            case "hypot", _:
                return 1, (a, b)[side] * maths.reciprocal(y), varies
            case "arctan2", _:
                return (1, -1)[side], (b, a)[side] * maths.reciprocal(a * a + b * b), varies
            case "wofz_real" | "wofz_imag", _:  # the Cauchy-Riemann equations
                u, v = special.faddeeva_slope(a, b)
                return (1, u, varies) if (name == "wofz_real") == (side == 0) else ((1, -1)[side], v, varies)
            case "fmod", 1:
                return -1, maths.rint((a - y) / b), varies
        return 1, _SLOPES[name](a, y), varies

    def _sum(self, a: _Tangent, b: _Tangent) -> _Tangent:
        wild = a.may_be_infinite or b.may_be_infinite
        if a.part.node is b.part.node:
            return _Tangent(a.factor + b.factor, a.part, wild)
        return _Tangent(self._one, a.factor * a.part + b.factor * b.part, wild)

    def _chosen(self, condition: int, if_true: int, if_false: int) -> dict[int, _Tangent]:
        """Selected, never multiplied by zero, so that NaN in the unused branch stays there."""
        truth, zero = self._values[condition] != 0, constant(0, self._type)
        result = {}
        for parameter in sorted({*self._tangents[if_true], *self._tangents[if_false]}):
            a, b = (self._tangents[k].get(parameter) for k in (if_true, if_false))
            chosen = select(truth, a.factor * a.part if a else zero, b.factor * b.part if b else zero)
            if any(self._varies[k] for k in (condition, if_true, if_false)):
                result[parameter] = _Tangent(self._one, chosen, any(t.may_be_infinite for t in (a, b) if t))
            else:
                result[parameter] = _Tangent(chosen, self._one)
        return result


class _StandIns:
    """Distinct values that nothing can fold, in place of a point's."""

    def __init__(self, type: Type, offset: float) -> None:
        self._type = type
        self._offset = offset

    def __getitem__(self, k: int) -> Value:
        return no_fuse(constant(k + self._offset, self._type))


def _feeding_steps(expression: Expression) -> set[int]:
    """The steps whose last bit can decide a comparison or a rounding."""
    feeding: set[int] = set()
    for place in reversed(range(len(expression))):
        name, *operands = expression[place]
        if name not in LEAVES and (name in _STEPWISE or name == "fmod" or place in feeding):
            feeding.update(operands)
    return feeding
