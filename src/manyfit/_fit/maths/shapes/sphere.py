"""Shapes that are fitted by their centre: circles and spheres."""

from dataclasses import dataclass

from .... import _lang as lang
from ...._lang import Value, maths
from ..linear import Unrolled, dot
from ..problem import Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .base import ShapeProblem, tiny
from .circle import taubin


def linear_sphere(matrix: Matrix, moments: Vector) -> tuple[Vector, Value]:
    """Kåsa's fit: regress |p|² on the coordinates and one, which gives 2·centre and r² - |centre|²."""
    cholesky = Unrolled(matrix, [lang.constant(0, moments[0].type)] * len(moments))
    *twice, rest = cholesky.backward(cholesky.forward(moments))
    centre = [entry * 0.5 for entry in twice]
    return centre, maths.sqrt(lang.maximum(rest + dot(centre, centre), 0))


@dataclass(frozen=True)
class Sphere(ShapeProblem):
    """The centre and the radius, in two dimensions or three. Nearly linear, except for a nearly flat piece."""

    largest_inflation = 1e7

    @property
    def size(self) -> int:
        return self.dimensions + 1

    def guess(self, origin: Vector, moments: NormalEquations) -> Vector:
        if self.dimensions == 2:
            *centre, radius = taubin(origin, moments).by_centre()
        else:
            offsets, radius = linear_sphere(moments.matrix, moments.gradient)
            centre = [start + offset for start, offset in zip(origin, offsets, strict=True)]
        nudge = self.nudge(radius)
        centre = [entry + radius * (nudge * tilt) for entry, tilt in zip(centre, (0.8, 0.6, 0.3), strict=False)]
        return [*centre, radius]

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        centre, radius = parameters[:-1], self.within_range(parameters[-1])
        one = lang.constant(1, radius.type)

        def at(point: Point) -> list[Row]:
            offsets = [coordinate - start for coordinate, start in zip(point.x, centre, strict=True)]
            square = lang.constant(tiny(radius), radius.type)
            for offset in offsets:
                square = lang.mad(offset, offset, square)
            inverse = maths.rsqrt(square)
            return [Row(square * inverse - radius, [*(offset * inverse for offset in offsets), one])]

        return Linearisation([one] * self.size, at)

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        return normal.diagonal[-1] * parameters[-1] * parameters[-1]
