"""What the solver asks of a least-squares problem. A problem is hashable, and knows no device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import _lang as lang
from ..._expr.derivative import Differentiated
from ..._expr.graph import Expression
from ..._expr.operations import operation_count
from ..._expr.rounding import RoundingError, may_cancel
from ..._expr.separable import Table, Tabulated
from ..._lang import Value

MOST_PARAMETERS = 64

Vector = list[Value]
Matrix = list[list[Value]]


class Point(NamedTuple):
    x: Vector
    y: Vector  # one value, two if it is complex, and none for a shape
    weight: Value | None  # 1/sigma; negative where sigma is not positive
    noise: Value | None  # sigma under Poisson's loss
    arrays: Vector
    index: Value | None = None  # type: ignore[assignment]  # within its fit, if it comes from a sweep


class Row(NamedTuple):
    """Data minus model, and the model's derivatives without their factors."""

    residual: Value
    parts: Vector
    model: Value | None = None
    cost: Value | None = None  # if it is not the residual's square

    def times(self, weight: Value | None) -> Row:
        if weight is None:
            return self
        parts = [part if part.is_constant(0) else part * weight for part in self.parts]
        return Row(self.residual * weight, parts, None, self.cost)

    def entries(self, counts: Value | None) -> Vector:
        """The parts, the residual and any cost of its own; all zero if the point does not count."""
        entries = [*self.parts, self.residual, *([] if self.cost is None else [self.cost])]
        return entries if counts is None else [lang.select(counts, entry, 0) for entry in entries]


class Linearisation(NamedTuple):
    """The problem at one set of parameters. Column j of the Jacobian is `factors[j]` times each row's `parts[j]`."""

    factors: Vector
    at: Callable[[Point], list[Row]]


class NormalEquations(NamedTuple):
    """rᵀr, Jᵀr and JᵀJ. Where the team holds the matrix on chip, `matrix` is empty."""

    cost: Value
    gradient: Vector
    diagonal: Vector
    matrix: Matrix
    count: Value  # type: ignore[assignment]  # of the points that are not missing
    magnitude: Value  # Σ(weight·y)²; not finite if an input is invalid


class Answer(NamedTuple):
    """In the user's terms, for a problem that solves in others."""

    parameters: Vector
    jacobian: Matrix  # of these parameters by the solver's
    exists: Value


class Accuracy(NamedTuple):
    """The relative errors of a model that is not exact to rounding."""

    values: Value
    slopes: Value


class Problem:
    """A fit's `constants` are the numbers, beside the parameters, that stay the same from its start to its end."""

    constant_count = 0
    rows_per_point = 1
    needs_origin = False  # a point that is not missing, to centre on
    has_even_steps = False  # all fits take the same few, unless they must tell outliers from the rest
    needs_float64 = False
    iterates = True  # else the start is the answer
    tol_factor = 1.0  # on the default `tol` in float64, for a problem whose last steps gain only a digit or two
    takes_draws = True  # for its further starts; else it has a search of its own
    transforms = False  # whether it has an `answer`
    mixes_points = False  # then it has `rows_with` in place of `rows`
    # A provisional attempt in float64 passes on the fits whose columns are less independent than this.
    largest_inflation = float("inf")

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def reported(self) -> int:
        """How many parameters the user sees."""
        return self.size

    @property
    def places(self) -> tuple[int | None, ...]:
        """For each of the solver's parameters, the user's that it is, if any. Only those take bounds or are fixed."""
        return tuple(range(self.size))

    @property
    def least_points(self) -> int:
        return self.size

    @property
    def operations(self) -> int:
        """Roughly, for one point's rows."""
        return 20

    @property
    def needs_moments(self) -> bool:
        """Even if the user gave a start."""
        return False

    def moments(self, origin: Vector, type: lang.Type) -> Linearisation:
        """The linear problem, of `size` columns, from whose sums it finds its constants or a shape its own start."""
        raise NotImplementedError

    def guess(self, origin: Vector, moments: NormalEquations) -> Vector:
        """That start, in the user's terms."""
        raise NotImplementedError

    def begin(self, given: Vector, origin: Vector, moments: NormalEquations | None) -> tuple[Vector, Vector]:
        """The constants and the first parameters, from a start in the user's terms."""
        return [], given

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        """Unweighted."""
        raise NotImplementedError

    def rows_for_many(self, constants: Vector, parameters: Vector) -> Linearisation:
        """The same, for a lane that visits a good share of the points, and so may prepare what they have in common."""
        return self.rows(constants, parameters)

    def rows_with(self, parameters: Vector, own: Callable[[int, Value], Value], team: int) -> Linearisation:
        """`own(table, i)` reads the fit's row of a table. A lane that is a `team` alone visits its points in turn."""
        raise NotImplementedError

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        """The squared length of the data, whose rounding limits how well the cost is known."""
        return normal.magnitude

    def accuracy(self, type: lang.Type) -> Accuracy | None:
        """Of the fit that is taking a step; None if only rounding limits it."""
        return None

    def may_cancel(self, fixed: tuple[int, ...]) -> bool:
        """Whether `rounding` matters even while all numbers are of ordinary size."""
        return False

    def rounding(self, parameters: Vector) -> Callable[[Point], Value] | None:
        """How far rounding may have moved the model at a point, if that can be more than its terms' size shows."""
        return None

    @property
    def numbers(self) -> list[int]:
        """The places of the shared numbers that it computes with."""
        return []

    def users_diagonal(self, constants: Vector, normal: NormalEquations) -> Vector:
        """Of JᵀJ by the user's parameters, for a curve."""
        return normal.diagonal

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        raise NotImplementedError


@dataclass(frozen=True)
class Curve(Problem):
    """A traced model. Its inputs are the parameters, then the predictors; its numbers lead the shared ones."""

    expression: Expression
    parameter_count: int
    tables: tuple[Table, ...] = field(default=(), kw_only=True)

    @property
    def size(self) -> int:
        return self.parameter_count

    @property
    def rows_per_point(self) -> int:  # type: ignore[override]
        return 2 if self.expression[-1][0] == "complex" else 1

    @property
    def operations(self) -> int:
        return 2 * operation_count(self.expression)

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        type = parameters[0].type
        return self._rows(
            Differentiated(self.expression, type, dict(enumerate(parameters)), SharedNumbers(type)), parameters
        )

    def rows_for_many(self, constants: Vector, parameters: Vector) -> Linearisation:
        if not self.tables:
            return self.rows(constants, parameters)
        type, given = parameters[0].type, dict(enumerate(parameters))
        return self._rows(Tabulated(self.expression, type, given, SharedNumbers(type), self.tables), parameters)

    @staticmethod
    def _rows(model: Differentiated, parameters: Vector) -> Linearisation:
        def at(point: Point) -> list[Row]:
            components = model.components([*parameters, *point.x], point.arrays)
            return [Row(y - value, parts, value) for y, (value, parts) in zip(point.y, components, strict=True)]

        return Linearisation(model.factors, at)

    def may_cancel(self, fixed: tuple[int, ...]) -> bool:
        return may_cancel(self.expression, frozenset(range(self.size)) - {*fixed})

    def rounding(self, parameters: Vector) -> Callable[[Point], Value]:
        type = parameters[0].type
        model = RoundingError(self.expression, type, {}, SharedNumbers(type), dict(enumerate(parameters)))
        return lambda point: model.bound([*parameters, *point.x], point.arrays)

    @property
    def numbers(self) -> list[int]:
        return [step[1] for step in self.expression if step[0] == "number"]


class SharedNumbers:
    """The numbers that all fits share. The first few are kernel arguments, which need neither a copy nor a register."""

    ARGUMENTS = tuple(f"number{k}" for k in range(24))

    def __init__(self, type: lang.Type) -> None:
        self._type = type

    def __getitem__(self, k: int | Value) -> Value:
        """A place that is found at run time lies in a table, and tables are padded to reach past the arguments."""
        if isinstance(k, int) and k < len(self.ARGUMENTS):
            return lang.scalar(self.ARGUMENTS[k], self._type)
        return lang.buffer("numbers", self._type)[k]
