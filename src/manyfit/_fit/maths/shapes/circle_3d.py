"""A circle in space."""

from dataclasses import dataclass

from .... import _lang as lang
from ...._lang import Value, maths, select
from ..linear import add_up, dot, sandwich
from ..problem import Answer, Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .base import ShapeProblem, smallest_eigenvector, tiny
from .frames import Axes, sign_of_largest
from .sphere import linear_sphere


def _plane_of(moments: NormalEquations) -> tuple[Vector, Axes]:
    """The centroid, from the origin, and the axes of the plane that is nearest to the points."""
    each = 1 / moments.matrix[3][3]
    mean = [moments.matrix[3][i] * each for i in range(3)]
    spread = [[moments.matrix[i][j] * each - mean[i] * mean[j] for j in range(3)] for i in range(3)]
    scale = 1 / lang.maximum(add_up([spread[i][i] for i in range(3)]), tiny(each))
    x, y, z = smallest_eigenvector([[entry * scale for entry in row] for row in spread])
    return mean, Axes.about([x, y, select((x == 0) & (y == 0), 1, z)])


@dataclass(frozen=True)
class CircleInSpace(ShapeProblem):
    """In the frame of the first circle: the centre's offset, the radius, and the normal's tilt along two axes.

    A point has two residuals: its height above the circle's plane, and its distance from the circle within it. The
    plane is the one nearest to the points, which is how the problem is defined in metrology, unless `is_coupled`:
    then it also tilts to shorten the second residual, as it must when a robust loss decides which points count.
    """

    is_coupled: bool = False
    constant_count = 12
    rows_per_point = 2
    transforms = True

    @property
    def size(self) -> int:
        return 6

    @property
    def reported(self) -> int:
        return 7

    @property
    def operations(self) -> int:
        return 80

    @property
    def needs_moments(self) -> bool:
        return not self.is_coupled

    @property
    def least_points(self) -> int:
        return 3

    def moments(self, origin: Vector, type: lang.Type) -> Linearisation:
        """A sphere's, with two empty columns to make up the size."""
        factors, at = super().moments(origin, type)
        padding = [lang.constant(0, type)] * 2
        return Linearisation(
            factors + padding, lambda point: [row._replace(parts=row.parts + padding) for row in at(point)]
        )

    def guess(self, origin: Vector, moments: NormalEquations) -> Vector:
        moments = moments._replace(matrix=[row[:4] for row in moments.matrix[:4]], gradient=moments.gradient[:4])
        mean, axes = _plane_of(moments)
        zero, one = (lang.constant(number, mean[0].type) for number in (0, 1))
        onto_plane = [[*axes.first, zero], [*axes.second, zero], [zero, zero, zero, one]]
        (a, b), _ = linear_sphere(
            sandwich(onto_plane, moments.matrix), [dot(row, moments.gradient) for row in onto_plane]
        )
        centre = axes.to_space([a, b, dot(mean, axes.normal)])
        square = moments.gradient[3] / moments.matrix[3][3] - 2 * dot(mean, centre) + dot(centre, centre)
        centre = [p + q for p, q in zip(origin, centre, strict=True)]
        return [*centre, *axes.normal, maths.sqrt(lang.maximum(square, 0))]

    def begin(self, given: Vector, origin: Vector, moments: NormalEquations | None) -> tuple[Vector, Vector]:
        centre, zero = given[:3], lang.constant(0, given[0].type)
        if moments is None or self.is_coupled:
            axes, height = Axes.about([entry * maths.rsqrt(dot(given[3:6], given[3:6])) for entry in given[3:6]]), zero
        else:
            mean, axes = _plane_of(moments)
            height = dot([(p - c) + m for p, c, m in zip(origin, centre, mean, strict=True)], axes.normal)
        return [*centre, *axes.first, *axes.second, *axes.normal], [zero, zero, height, abs(given[6]), zero, zero]

    @staticmethod
    def _tilted(parameters: Vector) -> Vector:
        length = maths.rsqrt(1 + dot(parameters[4:], parameters[4:]))
        return [parameters[4] * length, parameters[5] * length, length]

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        axes, normal = Axes(constants[3:6], constants[6:9], constants[9:]), self._tilted(parameters)
        zero, one = (lang.constant(number, normal[0].type) for number in (0, 1))
        radius = self.within_range(parameters[3])

        def at(point: Point) -> list[Row]:
            offsets = [coordinate - start for coordinate, start in zip(point.x, constants, strict=False)]
            local = [dot(offsets, axis) - shift for axis, shift in zip(axes, parameters, strict=False)]
            height = dot(local, normal)
            within = [entry - height * n for entry, n in zip(local, normal, strict=True)]
            square = dot(within, within) + tiny(height)
            inverse = maths.rsqrt(square)
            tilts = [-(entry * normal[2]) for entry in within[:2]]
            coupling = [-(tilt * height * inverse) if self.is_coupled else zero for tilt in tilts]
            return [
                Row(height, [*normal, zero, *tilts]),
                Row(square * inverse - radius, [*(entry * inverse for entry in within), one, *coupling]),
            ]

        return Linearisation([one] * 6, at)

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        return normal.diagonal[3] * parameters[3] * parameters[3]

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        axes, tilted = Axes(constants[3:6], constants[6:9], constants[9:]), self._tilted(parameters)
        zero, one = (lang.constant(number, tilted[0].type) for number in (0, 1))
        centre = [p + q for p, q in zip(constants, axes.to_space(parameters[:3]), strict=False)]
        direction = axes.to_space(tilted)
        sign = sign_of_largest(direction)
        jacobian = [[axis[i] for axis in axes] + [zero] * 3 for i in range(3)]
        for i in range(3):
            by_tilts = [(axes[k][i] - direction[i] * tilted[k]) * (tilted[2] * sign) for k in range(2)]
            jacobian.append([zero] * 4 + by_tilts)
        jacobian.append([zero, zero, zero, one, zero, zero])
        return Answer([*centre, *(entry * sign for entry in direction), parameters[3]], jacobian, parameters[3] > 0)
