"""What all shapes share, Taubin's start for a circle, and the circle's curvature form.

On a nearly straight arc a centre and a radius grow together without bound. Such fits are passed on to the curvature
form, which goes smoothly through the straight line.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _lang as lang
from .._lang import Value, Var, maths, select
from .algebra import dot
from .problem import Answer, Matrix, Normal, Point, Problem, Row, Rows, Vector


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


def tiny(like: Value) -> float:
    return float(np.finfo(like.type).tiny)


def _unit(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """A vector's direction, which is arbitrary if it has none, and its length."""
    length = maths.sqrt(x * x + y * y)
    return select(length == 0, 1, x / length), select(length == 0, 0, y / length), length


def smallest_eigenvector(m: Matrix) -> Vector:
    """Of a positive semi-definite 3×3 matrix. From zero, Newton's method climbs to the smallest root of det(m - η)."""
    (a, d, e), (_, b, f), (_, _, c) = m
    trace, minors = a + b + c, (a * b - d * d) + (a * c - e * e) + (b * c - f * f)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    root, steps = Var(0, a.type), Var(0, lang.I32)
    with lang.loop() as go_on_if:
        eta = root.value
        rise = (determinant - eta * (minors - eta * (trace - eta))) / (minors - eta * (2 * trace - 3 * eta))
        go_on_if((rise > float(np.finfo(a.type).eps)) & (rise < 1) & (steps.value < 50))
        root.value, steps.value = eta + rise, steps.value + 1
    a, b, c = a - root.value, b - root.value, c - root.value
    # Every row of the adjugate is a multiple of the eigenvector; the one with the largest diagonal is the most exact.
    xy, xz, yz = e * f - d * c, d * f - b * e, d * e - a * f
    rows = [[b * c - f * f, xy, xz], [xy, a * c - e * e, yz], [xz, yz, a * b - d * d]]
    best, largest = rows[0], rows[0][0]
    for k in (1, 2):
        best = [select(rows[k][k] > largest, new, old) for new, old in zip(rows[k], best, strict=True)]
        largest = lang.maximum(largest, rows[k][k])
    length = maths.sqrt(best[0] * best[0] + best[1] * best[1] + best[2] * best[2])
    return [select(length > 0, entry / length, 0) for entry in best]


def taubin(anchor: Vector, sums: Normal) -> _Arc:
    """Minimise Σ(A·z + B·x + C·y + D)², z = x² + y², with the mean squared gradient held at one.

    About the centroid, and in units of the points' RMS distance from it, that is the smallest eigenvector (2A, B, C) of
    the covariance of (z/2, x, y). The arc returned is described at its point nearest to the anchor.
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
    return _Arc(anchor[0] + distance * normal_x, anchor[1] + distance * normal_y, normal_x, normal_y, curvature)


@dataclass(frozen=True)
class Shape(Problem):
    dimensions: int
    iterates: bool = True
    needs_anchor = True

    def moments(self, anchor: Vector, type: lang.Type) -> Rows:
        """|p|² against the coordinates and one, all from the anchor."""
        one = lang.constant(1, type)

        def at(point: Point) -> list[Row]:
            offsets = [coordinate - origin for coordinate, origin in zip(point.x, anchor, strict=True)]
            return [Row(dot(offsets, offsets), [*offsets, one])]

        return Rows([one] * (self.dimensions + 1), at)

    def nudge(self, like: Value) -> float:
        """A start exactly on a point, or on a symmetric saddle, would have no gradient to leave it by."""
        return float(np.sqrt(np.finfo(like.type).eps)) / 8 if self.iterates else 0.0


@dataclass(frozen=True)
class CurvatureForm(Shape):
    """Karimäki's parameters in the frame of the first arc: curvature κ, tan of half the normal's turn, and its shift.

    With u along the normal and v across it, the signed distance is 2P/(1 + √(1 + 2κP)), where P = κ(u² + v²)/2 - u.
    """

    frame_size = 4
    transforms = True

    @property
    def size(self) -> int:
        return 3

    def guess(self, anchor: Vector, moments: Normal) -> Vector:
        return taubin(anchor, moments).by_centre()

    def begin(self, given: Vector, anchor: Vector, moments: Normal | None) -> tuple[Vector, Vector]:
        if moments is None:
            x, y, radius = given[0], given[1], abs(given[2])
            normal_x, normal_y, distance = _unit(x - anchor[0], y - anchor[1])
            radius = select(radius > 0, radius, distance)
            # The frame belongs among the points, however far off the start is, but never near its centre.
            reach = lang.maximum(distance, radius * 0.5)
            arc, shift = (
                _Arc(x - normal_x * reach, y - normal_y * reach, normal_x, normal_y, 1 / radius),
                reach - radius,
            )
        else:
            arc, shift = taubin(anchor, moments), lang.constant(0, anchor[0].type)
        return list(arc[:4]), [arc.curvature, lang.constant(self.nudge(shift), shift.type), shift]

    @staticmethod
    def _normal(frame: Vector, tangent: Value) -> tuple[Value, Value, Value]:
        """The turned normal, and how fast it turns with the parameter."""
        rate = 2 / (1 + tangent * tangent)
        cosine, sine = rate - 1, rate * tangent
        return cosine * frame[2] - sine * frame[3], cosine * frame[3] + sine * frame[2], rate

    def rows(self, frame: Vector, parameters: Vector) -> Rows:
        curvature, tangent, shift = parameters
        normal_x, normal_y, rate = self._normal(frame, tangent)

        def at(point: Point) -> list[Row]:
            x, y = point.x[0] - frame[0], point.x[1] - frame[1]
            u, v = x * normal_x + y * normal_y - shift, y * normal_x - x * normal_y
            square, along, across = u * u + v * v, 1 - curvature * u, curvature * v
            root = maths.sqrt(along * along + (across * across + tiny(x)))
            distance, inverse = (curvature * square - 2 * u) / (1 + root), 1 / root
            parts = [(square - distance * distance) * inverse, v * inverse, along * inverse]
            return [Row(-distance, parts)]

        half, one = lang.constant(0.5, shift.type), lang.constant(1, shift.type)
        return Rows([half, -rate * (1 + curvature * shift), one], at)

    def magnitude(self, normal: Normal, parameters: Vector) -> Value:
        return normal.diagonal[1]

    def answer(self, frame: Vector, parameters: Vector, normal: Normal, inverse: Matrix, data_epsilon: float) -> Answer:
        curvature, tangent, shift = parameters
        normal_x, normal_y, rate = self._normal(frame, tangent)
        radius = 1 / curvature
        reach, bend = shift + radius, -(radius * radius)
        jacobian = [
            [bend * normal_x, -(reach * rate * normal_y), normal_x],
            [bend * normal_y, reach * rate * normal_x, normal_y],
            [-(radius * abs(radius)), *[lang.constant(0, shift.type)] * 2],
        ]
        # The points lie on a line if the rounding of their coordinates, or the last digits of the fit, explain κ.
        coordinates = (frame[0] * frame[0] + frame[1] * frame[1]) * normal.diagonal[2] + normal.diagonal[1]
        blur = (coordinates * (4 * data_epsilon**2) + normal.cost * 1e-12) / normal.count.to(shift.type)
        centre = [frame[0] + reach * normal_x, frame[1] + reach * normal_y]
        return Answer([*centre, abs(radius)], jacobian, curvature * curvature > blur * inverse[0][0])
