"""Exact derivatives of an expression with respect to some of its inputs, the parameters.

Forward mode, with zeros dropped. Each derivative is kept as a product: a `factor` that depends on no point, and a
`part` that does. A sum over points then needs only the parts, and takes the factors once at the end. For a Gaussian
spot, the five parts cost three multiplications.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._lang import maths
from .._lang.ir import Type
from .._lang.values import Value, constant, is_nan, no_fuse, select
from .graph import LEAVES, Expression
from .in_kernel import leaf_value, operate
from .operations import STEPS, At


class Tangent(NamedTuple):
    factor: Value
    part: Value
    may_be_infinite: bool = False


class ChainRule:
    """The value and the tangents of one elementwise step, from those of its operands."""

    def __init__(self, expression: Expression, type: Type, order: Sequence[int], numbers: Any) -> None:
        self._expression, self._type, self._order, self._numbers = expression, type, order, numbers
        self._one = constant(1, type)
        self._exact = _feeding_steps(expression)
        self._varies: list[bool] = []
        self._values: dict[int, Value] = {}
        self._tangents: dict[int, dict[int, Tangent]] = {}

    def _step(self, place: int, **leaves: Any) -> None:
        step = name, *operands = self._expression[place]
        if name in LEAVES:
            is_parameter = name == "input" and operands[0] in self._order
            self._values[place] = leaf_value(step, self._type, **leaves)
            self._tangents[place] = {operands[0]: Tangent(self._one, self._one)} if is_parameter else {}
            return
        args = [self._values[k] for k in operands]
        by_reciprocal = name == "divide" and (not self._varies[operands[1]] or self._tangents[operands[1]])
        if by_reciprocal and self._varies[place] and place not in self._exact:
            self._values[place] = args[0] * maths.reciprocal(args[1])
        else:
            self._values[place] = operate(name, args, self._numbers)
        self._tangents[place] = self._chosen(*operands) if name == "where" else self._chained(place)

    def _chained(self, place: int) -> dict[int, Tangent]:
        name, *operands = self._expression[place]
        operation = STEPS[name]
        divides_by_point = name == "divide" and self._varies[operands[1]]
        is_unbounded = operation.is_unbounded or operation.is_singular or divides_by_point
        result: dict[int, Tangent] = {}
        for side, operand in enumerate(operands):
            if not (self._tangents[operand] and operation.slopes[side]):
                continue
            per_fit, slope, varies = self._slope(place, side)
            for parameter, (factor, part, may_be_infinite) in self._tangents[operand].items():
                if not varies:
                    factor = factor * slope
                elif operation.is_singular or (may_be_infinite and not operation.is_product):
                    part = part * slope
                    part = select(is_nan(part), 0, part)  # 0·∞, as in x**p at x = 0, where the limit is 0
                else:
                    part = part * slope
                term = Tangent(factor * per_fit, part, may_be_infinite or (varies and is_unbounded))
                result[parameter] = self._sum(result[parameter], term) if parameter in result else term
        return result

    def _slope(self, place: int, side: int) -> tuple[Value | float, Value, bool]:
        """By one operand; see `operations.Slope`."""
        name, *operands = self._expression[place]
        places, slope = (operands[0], operands[-1], place), STEPS[name].slopes[side]
        assert slope is not None
        values = tuple(self._values[k] for k in operands)
        return slope(At._make([*(self._values[k] for k in places), *(self._varies[k] for k in places), values]))

    def _sum(self, a: Tangent, b: Tangent) -> Tangent:
        may_be_infinite = a.may_be_infinite or b.may_be_infinite
        if a.part.node is b.part.node:
            return Tangent(a.factor + b.factor, a.part, may_be_infinite)
        return Tangent(self._one, a.factor * a.part + b.factor * b.part, may_be_infinite)

    def _chosen(self, condition: int, if_true: int, if_false: int) -> dict[int, Tangent]:
        """Selected, never multiplied by zero, so that NaN in the unused branch stays there."""
        truth, zero = self._values[condition] != 0, constant(0, self._type)
        result = {}
        for parameter in sorted({*self._tangents[if_true], *self._tangents[if_false]}):
            a, b = (self._tangents[k].get(parameter) for k in (if_true, if_false))
            chosen = select(truth, a.factor * a.part if a else zero, b.factor * b.part if b else zero)
            if any(self._varies[k] for k in (condition, if_true, if_false)):
                result[parameter] = Tangent(self._one, chosen, any(t.may_be_infinite for t in (a, b) if t))
            else:
                result[parameter] = Tangent(chosen, self._one)
        return result


class Differentiated(ChainRule):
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
        expression = expression[:-1] if is_complex else expression
        super().__init__(expression, type, list(parameters), numbers)
        per_fit = {**parameters, **(constants or {})}
        for place, (name, *operands) in enumerate(expression):
            if name in LEAVES:
                self._varies.append(name == "array" or (name == "input" and operands[0] not in per_fit))
            else:
                self._varies.append(any(self._varies[k] for k in operands))
            if not self._varies[place]:
                self._step(place, input=per_fit, number=numbers)
        self._find_factors()

    def _find_factors(self) -> None:
        """A dry run leaves them, and the reciprocals of per-fit divisors, here; the rest of it is dead code."""
        dry = self._run(_StandIns(self._type, 0.25), _StandIns(self._type, 0.75))
        self.factors = [self._one if len(dry) > 1 else tangent.factor for tangent in dry[0][1]]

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

    def _run_steps(self, inputs: Any, arrays: Any) -> None:
        for place, varies in enumerate(self._varies):
            if varies:
                self._step(place, input=inputs, array=arrays)

    def _run(self, inputs: Any, arrays: Any) -> list[tuple[Value, list[Tangent]]]:
        self._run_steps(inputs, arrays)
        none = Tangent(constant(0, self._type), constant(0, self._type))
        return [(self._values[r], [self._tangents[r].get(k, none) for k in self._order]) for r in self._results]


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
        if name in STEPS and (STEPS[name].jumps or place in feeding):
            feeding.update(operands)
    return feeding
