"""What all shapes share."""

import math
from dataclasses import dataclass

import numpy as np

from .... import _lang as lang
from ...._lang import Value, Var, maths, select
from ..linear import dot, faintest
from ..problem import Linearisation, Matrix, Point, Problem, Row, Vector


def tiny(like: Value) -> float:
    return float(np.finfo(like.type).tiny)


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


@dataclass(frozen=True)
class ShapeProblem(Problem):
    dimensions: int
    iterates: bool = True
    needs_origin = has_even_steps = True

    def moments(self, origin: Vector, type: lang.Type) -> Linearisation:
        """|p|² against the coordinates and one, all from the origin."""
        one = lang.constant(1, type)

        def at(point: Point) -> list[Row]:
            offsets = [coordinate - start for coordinate, start in zip(point.x, origin, strict=True)]
            return [Row(dot(offsets, offsets), [*offsets, one])]

        return Linearisation([one] * (self.dimensions + 1), at)

    def within_range(self, radius: Value) -> Value:
        """NaN if the sums have left the type's range. A formula's go up to fourth powers, the solver's to squares."""
        if not self.iterates:
            least = float(np.finfo(radius.type).tiny / np.finfo(radius.type).eps) ** 0.25
            return select((abs(radius) > least) & (abs(radius) < 1 / least), radius, math.nan)
        if radius.type == lang.F32:  # the report notices, and leaves the fit to float64
            return radius
        return select((abs(radius) > math.sqrt(faintest(radius.type))) | (radius == 0), radius, math.nan)

    def nudge(self, like: Value) -> float:
        """A start exactly on a point, or on a symmetric saddle, would have no gradient to leave it by."""
        return float(np.sqrt(np.finfo(like.type).eps)) / 8 if self.iterates else 0.0
