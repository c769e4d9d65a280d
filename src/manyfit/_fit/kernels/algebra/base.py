"""What a kernel asks of a team's algebra beyond what the solver does: the sums of a pass."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

from .... import _lang as lang
from ...._lang import Operand, Value
from ...maths.linear import Cholesky
from ...maths.problem import Linearisation, NormalEquations, Vector
from ...plan import Plan
from ..points import Points


class Summing(ABC):
    """How a team holds vectors of `size` parameters. A Vector is one lane's share, and arithmetic on it is local."""

    def __init__(self, size: int, type: lang.Type, team: lang.Team, plan: Plan) -> None:
        self.size, self.type, self.team, self.plan = size, type, team, plan

    @abstractmethod
    def gather(self, get: Callable[[Operand], Value]) -> Vector:
        """The vector whose j-th entry is `get(j)`."""

    @abstractmethod
    def share(self, values: Vector) -> Vector:
        """From all entries, which every lane has."""

    @abstractmethod
    def everywhere(self, vector: Vector) -> Vector:
        """All entries, in every lane."""

    @abstractmethod
    def each(self, vector: Vector, put: Callable[[Operand, Value], None]) -> None:
        """Call `put(j, entry)` in one lane of the team for every entry."""

    @abstractmethod
    def totals(self, *vectors: Vector) -> Vector:
        """The sum of each vector's entries."""

    def lookup(self, vector: Vector) -> Callable[[Operand], Value]:
        """Lets any lane read entry j, as `each` and `each_of_inverse` number them."""
        return lambda j: vector[j]  # type: ignore[call-overload]

    def least(self, vector: Vector) -> Value:
        return functools.reduce(lang.minimum, vector)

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
    def normal(self, count: Value, sums: Vector, factors: Vector) -> NormalEquations: ...

    @abstractmethod
    def factor(self, normal: NormalEquations, extra: Vector) -> Cholesky:
        """Of JᵀJ with `extra` added to its diagonal. An infinite entry holds its parameter: it gets no step."""
