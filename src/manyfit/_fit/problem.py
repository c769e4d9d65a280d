"""What the solver asks of a least-squares problem. A problem is hashable, and knows no device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .. import _lang as lang
from .._lang import Value
from .._lang.derivative import Differentiated
from .._lang.expression import Expression, operation_count

Vector = list[Value]
Matrix = list[list[Value]]


class Point(NamedTuple):
    x: Vector
    y: Value | None
    weight: Value | None  # 1/sigma; negative where sigma is not positive
    arrays: Vector


class Row(NamedTuple):
    """Data minus model, and the model's derivatives without their factors. Both are weighted."""

    residual: Value
    parts: Vector

    def times(self, weight: Value | None) -> Row:
        return self if weight is None else Row(self.residual * weight, [part * weight for part in self.parts])


class Rows(NamedTuple):
    """The problem at one set of parameters. Column j of the Jacobian is `factors[j]` times each row's `parts[j]`."""

    factors: Vector
    at: Callable[[Point], Row]


class Normal(NamedTuple):
    """rᵀr, Jᵀr and JᵀJ. Where the team holds the matrix on chip, `matrix` is empty."""

    cost: Value
    gradient: Vector
    diagonal: Vector
    matrix: Matrix
    count: Value  # of the points that are not missing
    magnitude: Value  # Σ(weight·y)²; not finite if an input is invalid


class Answer(NamedTuple):
    """In the user's terms, for a problem that solves in others."""

    parameters: Vector
    jacobian: Matrix  # of these parameters by the solver's
    exists: Value


class Problem:
    """A fit's `frame` holds the numbers, beside the parameters, that stay the same from its start to its end."""

    frame_size = 0
    needs_anchor = False  # a point that is not missing, to centre on
    iterates = True  # else the start is the answer
    transforms = False  # whether it has an `answer`
    # A provisional attempt in float64 passes on the fits whose columns are less independent than this.
    largest_inflation = float("inf")

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def operations(self) -> int:
        """Roughly, for one point's row."""
        return 20

    def moments(self, anchor: Vector) -> Rows:
        """The linear problem whose sums `begin` needs if the user gave no start."""
        raise NotImplementedError

    def begin(self, given: Vector, anchor: Vector, moments: Normal | None) -> tuple[Vector, Vector]:
        """The frame and the first parameters."""
        return [], given

    def rows(self, frame: Vector, parameters: Vector) -> Rows:
        raise NotImplementedError

    def magnitude(self, normal: Normal) -> Value:
        """The squared length of the data, whose rounding limits how well the cost is known."""
        return normal.magnitude

    def answer(self, frame: Vector, parameters: Vector, normal: Normal, inverse: Matrix, data_epsilon: float) -> Answer:
        raise NotImplementedError


@dataclass(frozen=True)
class Curve(Problem):
    """A traced model. Its inputs are the parameters, then the predictors; its numbers lead the shared ones."""

    expression: Expression
    parameter_count: int

    @property
    def size(self) -> int:
        return self.parameter_count

    @property
    def operations(self) -> int:
        return 2 * operation_count(self.expression)

    def rows(self, frame: Vector, parameters: Vector) -> Rows:
        type = parameters[0].type
        model = Differentiated(self.expression, type, dict(enumerate(parameters)), SharedNumbers(type))

        def at(point: Point) -> Row:
            assert point.y is not None
            value, parts = model.at([*parameters, *point.x], point.arrays)
            return Row(point.y - value, parts).times(point.weight)

        return Rows(model.factors, at)


class SharedNumbers:
    """The numbers that all fits share. The first few are kernel arguments, which need neither a copy nor a register."""

    ARGUMENTS = tuple(f"number{k}" for k in range(24))

    def __init__(self, type: lang.Type) -> None:
        self._type = type

    def __getitem__(self, k: int) -> Value:
        if k < len(self.ARGUMENTS):
            return lang.scalar(self.ARGUMENTS[k], self._type)
        return lang.buffer("numbers", self._type)[k]
