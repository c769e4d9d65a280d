"""What a kernel asks of a team's algebra beyond what the solver does: the sums of a pass."""

from abc import abstractmethod

from .... import _lang as lang
from ...._lang import Value
from ...maths.linear import Algebra
from ...maths.problem import Linearisation, NormalEquations, Vector
from ...plan import Plan
from ..points import Points


class Summing(Algebra):
    def __init__(self, size: int, type: lang.Type, team: lang.Team, plan: Plan) -> None:
        self.size, self.type, self.team, self.plan = size, type, team, plan

    @abstractmethod
    def accumulate(self, points: Points, rows: Linearisation) -> tuple[Value, Vector]:
        """One pass: the count, and sums for `normal` or `save`. The Jacobian is never stored."""

    @abstractmethod
    def save(self, sums: Vector, partials: lang.Array, start: Value) -> None:
        """Store `sums_per_pass(size)` numbers."""

    @abstractmethod
    def combine(self, partials: lang.Array, start: Value, segments: Value) -> Vector:
        """Add up, in a fixed order, what `save` stored for consecutive segments."""

    @abstractmethod
    def column(self, normal: NormalEquations, j: int) -> Vector:
        """Of JᵀJ, while its factor has not been inverted."""

    @abstractmethod
    def normal(self, count: Value, sums: Vector, factors: Vector) -> NormalEquations: ...
