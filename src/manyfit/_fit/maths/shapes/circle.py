"""Taubin's start for a circle, and the circle's curvature form.

On a nearly straight arc a centre and a radius grow together without bound. Such fits are passed on to the curvature
form, which goes smoothly through the straight line.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .... import _lang as lang
from ...._lang import Value, maths, select
from ..linear import dot
from ..problem import Answer, Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .base import ShapeProblem, smallest_eigenvector, tiny


class _Arc(NamedTuple):
    """A circle or a line by one of its points, the unit normal there, and its curvature towards that normal."""

    x: Value
    y: Value
    normal_x: Value
    normal_y: Value
    curvature: Value

    def by_centre(self) -> Vector:
        radius = 1 / self.curvature
        return [self.x + self.normal_x * radius, self.y + self.normal_y * radius, abs(radius)]


def _unit(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """A vector's direction, which is arbitrary if it has none, and its length."""
    length = maths.sqrt(x * x + y * y)
    return select(length == 0, 1, x / length), select(length == 0, 0, y / length), length


def taubin(origin: Vector, sums: NormalEquations) -> _Arc:
    """Minimise Σ(A·z + B·x + C·y + D)², z = x² + y², with the mean squared gradient held at one.

    About the centroid, and in units of the points' RMS distance from it, that is the smallest eigenvector (2A, B, C) of
    the covariance of (z/2, x, y). The arc returned is described at its point nearest to the origin.
    """
    (sxx, sxy, sx), (_, syy, sy), (_, _, weight) = sums.matrix
    each = 1 / weight
    mx, my, mz = sx * each, sy * each, sums.gradient[2] * each
    xx, xy, yy = sxx * each - mx * mx, sxy * each - mx * my, syy * each - my * my
    raw_xz, raw_yz = sums.gradient[0] * each - mx * mz, sums.gradient[1] * each - my * mz
    xz, yz = raw_xz - 2 * (mx * xx + my * xy), raw_yz - 2 * (mx * xy + my * yy)
    zz = sums.cost * each - mz * mz - 2 * (mx * (raw_xz + xz) + my * (raw_yz + yz))
    spread = lang.maximum(xx + yy, tiny(xx))
    per_length = maths.rsqrt(spread)
    per_area = per_length * per_length
    xz, yz, zz = xz * per_area * per_length * 0.5, yz * per_area * per_length * 0.5, zz * per_area * per_area * 0.25
    xx, xy, yy = xx * per_area, xy * per_area, yy * per_area
    a, b, c = smallest_eigenvector([[zz, xz, yz], [xz, xx, xy], [yz, xy, yy]])
    curvature = a * per_length
    normal_x, normal_y, slope = _unit(curvature * mx - b, curvature * my - c)
    distance = (curvature * (mx * mx + my * my - spread) - 2 * (b * mx + c * my)) / (1 + slope)
    return _Arc(origin[0] + distance * normal_x, origin[1] + distance * normal_y, normal_x, normal_y, curvature)


@dataclass(frozen=True)
class CurvatureForm(ShapeProblem):
    """Karimäki's parameters in the frame of the first arc: curvature κ, tan of half the normal's turn, and its shift.

    With u along the normal and v across it, the signed distance is 2P/(1 + √(1 + 2κP)), where P = κ(u² + v²)/2 - u.
    """

    constant_count = 4
    transforms = True

    @property
    def size(self) -> int:
        return 3

    def guess(self, origin: Vector, moments: NormalEquations) -> Vector:
        return taubin(origin, moments).by_centre()

    def begin(self, given: Vector, origin: Vector, moments: NormalEquations | None) -> tuple[Vector, Vector]:
        if moments is None:
            x, y, radius = given[0], given[1], abs(given[2])
            normal_x, normal_y, distance = _unit(x - origin[0], y - origin[1])
            radius = select(radius > 0, radius, distance)
            # The frame belongs among the points, however far off the start is, but never near its centre.
            reach = lang.maximum(distance, radius * 0.5)
            arc = _Arc(x - normal_x * reach, y - normal_y * reach, normal_x, normal_y, 1 / radius)
            shift = reach - radius
        else:
            arc, shift = taubin(origin, moments), lang.constant(0, origin[0].type)
        return list(arc[:4]), [arc.curvature, lang.constant(self.nudge(shift), shift.type), shift]

    @staticmethod
    def _normal(constants: Vector, tangent: Value) -> tuple[Value, Value, Value]:
        """The turned normal, and how fast it turns with the parameter."""
        rate = 2 / (1 + tangent * tangent)
        cosine, sine = rate - 1, rate * tangent
        return cosine * constants[2] - sine * constants[3], cosine * constants[3] + sine * constants[2], rate

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        curvature, tangent, shift = parameters
        normal_x, normal_y, rate = self._normal(constants, tangent)

        def at(point: Point) -> list[Row]:
            x, y = point.x[0] - constants[0], point.x[1] - constants[1]
            u, v = x * normal_x + y * normal_y - shift, y * normal_x - x * normal_y
            square, along, across = u * u + v * v, 1 - curvature * u, curvature * v
            root = maths.sqrt(along * along + (across * across + tiny(x)))
            distance, inverse = (curvature * square - 2 * u) / (1 + root), 1 / root
            parts = [(square - distance * distance) * inverse, v * inverse, along * inverse]
            return [Row(-distance, parts)]

        half, one = lang.constant(0.5, shift.type), lang.constant(1, shift.type)
        return Linearisation([half, -rate * (1 + curvature * shift), one], at)

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        return normal.diagonal[1]

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        curvature, tangent, shift = parameters
        normal_x, normal_y, rate = self._normal(constants, tangent)
        radius = 1 / curvature
        reach, bend = shift + radius, -(radius * radius)
        jacobian = [
            [bend * normal_x, -(reach * rate * normal_y), normal_x],
            [bend * normal_y, reach * rate * normal_x, normal_y],
            [-(radius * abs(radius)), *[lang.constant(0, shift.type)] * 2],
        ]
        # The points lie on a line if the rounding of their coordinates, or the last digits of the fit, explain κ.
        coordinates = dot(constants[:2], constants[:2]) * normal.diagonal[2] + normal.diagonal[1]
        blur = (coordinates * (4 * data_epsilon**2) + normal.cost * 1e-12) / normal.count.to(shift.type)
        centre = [constants[0] + reach * normal_x, constants[1] + reach * normal_y]
        is_curved = curvature * curvature > blur * inverse[0][0]
        return Answer([*centre, abs(radius)], jacobian, is_curved & lang.is_finite(self.within_range(radius)))
