"""Lines and planes. Least squares gives them by the principal axes, and the solver only confirms that."""

from collections.abc import Callable
from dataclasses import dataclass

from .... import _lang as lang
from ...._lang import Value, select
from ..linear import dot
from ..problem import Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .anchored import Anchored, Distance, InSpace
from .frames import Turn, minus, scaled, sign_of_largest, unit


def _coordinate(local: Vector, axis: int) -> Distance:
    return Distance(local[axis], [lang.constant(k == axis, local[0].type) for k in range(3)], [])


@dataclass(frozen=True)
class Plane(InSpace):
    shifts = (2,)

    def clearance(self, variances: Vector) -> Value:
        """Points that spread equally in their two least directions have no one nearest plane."""
        return variances[1] if self.is_robust else variances[1] - variances[2]

    def exact(self, centroid: Vector, directions: Matrix) -> Vector:
        return [*centroid, *directions[2]]

    def distances(self, sizes: Vector) -> Callable[[Vector], list[Distance]]:
        return lambda local: [_coordinate(local, 2)]


@dataclass(frozen=True)
class LineInSpace(InSpace):
    rows_per_point = 2

    @property
    def least_points(self) -> int:
        return 2

    def clearance(self, variances: Vector) -> Value:
        return variances[0] if self.is_robust else variances[0] - variances[1]

    def exact(self, centroid: Vector, directions: Matrix) -> Vector:
        return [*centroid, *directions[0]]

    def distances(self, sizes: Vector) -> Callable[[Vector], list[Distance]]:
        return lambda local: [_coordinate(local, 0), _coordinate(local, 1)]


@dataclass(frozen=True)
class Line(Anchored):
    """In two dimensions: a turn about the centroid, and a shift to the left."""

    frame_size = 4

    @property
    def size(self) -> int:
        return 2

    @property
    def reported(self) -> int:
        return 4

    @property
    def places(self) -> tuple[int | None, ...]:
        return None, None

    def clearance(self, variances: Vector) -> Value:
        return variances[0] if self.is_robust else variances[0] - variances[1]

    def exact(self, centroid: Vector, directions: Matrix) -> Vector:
        return [*centroid, *directions[0]]

    def framed(self, given: Vector, centroid: Vector) -> tuple[Vector, Vector]:
        dx, dy = unit(given[2:])
        return [*centroid, dx, dy], [lang.constant(0, dx.type), dot(minus(given[:2], centroid), [-dy, dx])]

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        turn, one = Turn.of(parameters[0]), lang.constant(1, parameters[0].type)
        along, left = turn.applied(constants[2:4], [-constants[3], constants[2]])

        def at(point: Point) -> list[Row]:
            offsets = minus(point.x, constants)
            return [Row(dot(offsets, left) - parameters[1], [dot(offsets, along), one])]

        return Linearisation([turn.rate, one], at)

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        return normal.diagonal[0] + normal.cost

    def unframed(self, frame: Vector, parameters: Vector) -> tuple[Vector, Matrix]:
        turn, shift, zero = Turn.of(parameters[0]), parameters[1], lang.constant(0, parameters[0].type)
        along, left = turn.applied(frame[2:4], [-frame[3], frame[2]])
        sense = sign_of_largest(along)
        jacobian = [[-(shift * turn.rate * along[k]), left[k]] for k in range(2)]
        jacobian += [[sense * turn.rate * left[k], zero] for k in range(2)]
        direction = [select(entry == 0, 0, entry) for entry in scaled(along, sense)]  # never -0
        return [*(frame[k] + shift * left[k] for k in range(2)), *direction], jacobian
