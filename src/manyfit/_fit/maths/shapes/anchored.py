"""Shapes that are solved in a frame at their points' centroid, and whose start `kernels/starts` can search for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from .... import _lang as lang
from ...._lang import Value, select
from ..linear import add_up, dot
from ..problem import Answer, Linearisation, Matrix, NormalEquations, Point, Row, SharedNumbers, Vector
from .base import ShapeProblem
from .frames import Axes, Scatter, Turn, cross, minus, scaled, scatter_rows, sign_of_largest, unit

Total = Callable[[Linearisation], NormalEquations]  # sums a linear problem over some points


@dataclass(frozen=True)
class Anchored(ShapeProblem):
    """Its constants are a frame, which begins with the centroid, and then `clearance` and the points' variance."""

    is_robust: bool = False
    centroid_at: int | None = field(default=None, kw_only=True)  # in the shared numbers, if the points are a sample
    transforms, takes_draws = True, False
    frame_size: ClassVar[int]
    lengths: ClassVar[tuple[int, ...]] = ()  # the user's parameters that are lengths, after the point's coordinates
    has_axis: ClassVar[bool] = False  # which no formula gives, so that it is searched for
    sets_per_clean_one: ClassVar[int] = 16  # so many minimal sets without clutter all but surely hold a good one
    plain_tol_factor: ClassVar[float] = 1.0  # for all the digits of a least-squares shape

    @property
    def tol_factor(self) -> float:  # type: ignore[override]
        """A robust loss has a finer tolerance already. One below the cost's rounding would end good fits as stalled."""
        return 1.0 if self.is_robust else self.plain_tol_factor

    @property
    def constant_count(self) -> int:  # type: ignore[override]
        return self.frame_size + 2

    @property
    def needs_moments(self) -> bool:
        return True

    def moments(self, origin: Vector, type: lang.Type) -> Linearisation:
        return scatter_rows(origin, self.size)

    def scatter(self, origin: Vector, moments: NormalEquations) -> Scatter:
        return Scatter.of(origin, moments)

    def clearance(self, variances: Vector) -> Value:
        """From the points' principal variances: one that is zero where they define no such shape."""
        raise NotImplementedError

    def exact(self, centroid: Vector, directions: Matrix) -> Vector | None:
        """The least-squares shape in the user's terms, if the principal axes give it."""
        return None

    def guess(self, origin: Vector, moments: NormalEquations) -> Vector:
        scatter = self.scatter(origin, moments)
        return self.exact(scatter.centroid, scatter.principal_axes()[1]) or []

    def framed(self, given: Vector, centroid: Vector) -> tuple[Vector, Vector]:
        """The frame and the solver's parameters, from the user's."""
        raise NotImplementedError

    def unframed(self, frame: Vector, parameters: Vector) -> tuple[Vector, Matrix]:
        """The reverse, with its Jacobian."""
        raise NotImplementedError

    def begin(self, given: Vector, origin: Vector, moments: NormalEquations | None) -> tuple[Vector, Vector]:
        assert moments is not None
        scatter = self.scatter(origin, moments)
        (variances, directions), centroid = scatter.principal_axes(), scatter.centroid
        if self.centroid_at is not None:
            centroid = [SharedNumbers(scatter.blur.type)[self.centroid_at + k] for k in range(self.dimensions)]
        frame, start = self.framed((not self.is_robust and self.exact(centroid, directions)) or given, centroid)
        return [*frame, self.clearance(variances) - scatter.blur, add_up(variances)], start

    def rounding_of_points(self, constants: Vector, data_epsilon: float) -> Value:
        """Squared."""
        centroid = constants[: self.dimensions]
        return (dot(centroid, centroid) + constants[-1]) * data_epsilon**2

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        exists = constants[-2] > self.rounding_of_points(constants, data_epsilon)
        if normal.cost.type == lang.F64:  # the last attempt, in which fourth powers of the size must stay in range
            most = 1e36 if self.has_axis and data_epsilon > 1e-10 else 1e150  # an axis was searched for in float32
            exists &= (constants[-1] > 1 / most) & (constants[-1] < most)
        return Answer(*self.unframed(constants, parameters), exists)


class Distance(NamedTuple):
    """A point's, with its derivatives by the point's place in the frame and, negated, by the shape's sizes."""

    value: Value
    normal: Vector
    parts: Vector


@dataclass(frozen=True)
class InSpace(Anchored):
    """A point and a direction, and then any sizes.

    The solver's parameters are two turns of the frame about the centroid, the shape's shifts along some of the turned
    axes, and the sizes. So the shifts lead to the shape's point that is nearest the centroid, however it is turned.
    """

    frame_size = 12
    shifts: ClassVar[tuple[int, ...]] = (0, 1)  # the axes; the third is the direction

    @property
    def size(self) -> int:
        return 2 + len(self.shifts) + self.size_count

    @property
    def size_count(self) -> int:
        return 0

    @property
    def reported(self) -> int:
        return 6 + self.size_count

    @property
    def places(self) -> tuple[int | None, ...]:
        return (*[None] * (self.size - self.size_count), *range(6, self.reported))

    @property
    def operations(self) -> int:
        return 30 + 15 * self.size_count

    def distances(self, sizes: Vector) -> Callable[[Vector], list[Distance]]:
        """Of a point in the shape's own frame."""
        raise NotImplementedError

    def framed(self, given: Vector, centroid: Vector) -> tuple[Vector, Vector]:
        axes, zero = Axes.about(unit(given[3:6])), lang.constant(0, centroid[0].type)
        local = axes.to_local(minus(given[:3], centroid))
        frame = [*centroid, *axes.first, *axes.second, *axes.normal]
        return frame, [zero, zero, *(local[k] for k in self.shifts), *self.sizes_at(given[6:], -local[2])]

    def sizes_at(self, sizes: Vector, height: Value) -> Vector:
        """So far along the direction from the point at which they were given."""
        return sizes

    @staticmethod
    def _turned(frame: Vector, parameters: Vector) -> tuple[Axes, Turn, Turn]:
        """About the first axis, and then about the second."""
        roll, pitch = Turn.of(parameters[0]), Turn.of(parameters[1])
        second, normal = roll.applied(frame[6:9], frame[9:12])
        normal, first = pitch.applied(normal, frame[3:6])
        return Axes(first, second, normal), roll, pitch

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        axes, roll, pitch = self._turned(constants, parameters)
        shifts = dict(zip(self.shifts, parameters[2:], strict=False))
        distances = self.distances(parameters[2 + len(shifts) :])

        def at(point: Point) -> list[Row]:
            local, rows = axes.to_local(minus(point.x, constants)), []
            for each in distances([entry - shifts[k] if k in shifts else entry for k, entry in enumerate(local)]):
                torque = cross(local, each.normal)
                terms = [] if self.shifts == (2,) else [torque[2]]  # a plane's has no part along its normal
                by_roll = dot([pitch.cosine, pitch.sine][: 1 + len(terms)], [torque[0], *terms])
                rows.append(Row(each.value, [by_roll, torque[1], *(each.normal[k] for k in shifts), *each.parts]))
            return rows

        return Linearisation([roll.rate, pitch.rate, *[lang.constant(1, roll.rate.type)] * (self.size - 2)], at)

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        return normal.diagonal[0] + normal.diagonal[1] + normal.cost

    def sense(self, direction: Vector, sizes: Vector) -> Value:
        """±1: which way the user's direction points."""
        return sign_of_largest(direction)

    def unframed(self, frame: Vector, parameters: Vector) -> tuple[Vector, Matrix]:
        axes, roll, pitch = self._turned(frame, parameters)
        zero, one = (lang.constant(number, roll.rate.type) for number in (0, 1))
        shifts, sizes = dict(zip(self.shifts, parameters[2:], strict=False)), parameters[2 + len(self.shifts) :]
        offset = axes.to_space([shifts.get(k, zero) for k in range(3)])
        direction = scaled(axes.normal, self.sense(axes.normal, sizes))
        spins = scaled(frame[3:6], roll.rate), scaled(axes.second, pitch.rate)
        columns = [[*cross(spin, offset), *cross(spin, direction), *[zero] * len(sizes)] for spin in spins]
        columns += [[*axes[k], *[zero] * (3 + len(sizes))] for k in shifts]
        columns += [[one if i == j else zero for i in range(self.reported)] for j in range(6, self.reported)]
        point = [p + q for p, q in zip(frame, offset, strict=False)]
        direction = [select(entry == 0, 0, entry) for entry in direction]  # never -0
        return [*point, *direction, *sizes], [list(row) for row in zip(*columns, strict=True)]

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        """Under a robust loss it is the points that count whose rounding must not be all that sets the direction."""
        answer = super().answer(constants, parameters, normal, inverse, data_epsilon)
        weight = add_up(normal.diagonal[2 : 2 + len(self.shifts)])
        play = self.rounding_of_points(constants, data_epsilon) * weight * (inverse[0][0] + inverse[1][1])
        return answer._replace(exists=answer.exists & (play < 1)) if self.is_robust else answer
