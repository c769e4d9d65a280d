"""Cylinders and cones. No formula gives their axis, but once its direction is given, two linear fits give the rest."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .... import _lang as lang
from ...._lang import Value, maths, select
from ..linear import Unrolled
from ..problem import Answer, Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .anchored import Distance, InSpace, Total
from .base import tiny
from .frames import Axes, minus, scaled

_FLATTEST = 1e4  # a radius, in units of the points' spread, at which float64 has long ceased to resolve it
_WIDEST = math.pi / 2 - 1e-5
_RIDGE = 1e-6  # of the diagonal: on two rings, the square of the height says nothing that the height does not


def _regress(total: Total, size: int, type: lang.Type, row: Callable[[Point], Row]) -> Vector:
    sums = total(Linearisation([lang.constant(1, type)] * size, lambda point: [row(point)]))
    cholesky = Unrolled(sums.matrix, [entry * _RIDGE for entry in sums.diagonal])
    return cholesky.backward(cholesky.forward(sums.gradient))


def _radial(local: Vector) -> tuple[Value, Value]:
    """The distance from the axis, and its inverse."""
    square = lang.mad(local[0], local[0], lang.mad(local[1], local[1], tiny(local[0])))
    inverse = maths.rsqrt(square)
    return square * inverse, inverse


@dataclass(frozen=True)
class Cylinder(InSpace):
    holds_radius: bool = False  # by a bound or a fixed value, so that it must start as it is given
    lengths = (6,)
    has_axis = True
    sets_per_clean_one = 96
    plain_tol_factor = 1e-2

    @property
    def size_count(self) -> int:
        return 1

    def clearance(self, variances: Vector) -> Value:
        """Points in a plane lie on no cylinder or cone, or on several."""
        return variances[2]

    def about(self, direction: Vector, origin: Vector, total: Total) -> Vector:
        """The shape whose axis has this unit direction, in the user's terms.

        Kåsa's fit of a circle, whose squared radius may be a parabola in the height if the shape tapers, places the
        axis. The distances from that give the sizes.
        """
        axes, type, tapers = Axes.about(direction), origin[0].type, self.size_count > 1
        zero, one = lang.constant(0, type), lang.constant(1, type)

        def circle(point: Point) -> Row:
            u, v, h = axes.to_local(minus(point.x, origin))
            return Row(u * u + v * v, [u, v, one, *([h, h * h] if tapers else [])])

        u0, v0, *_ = _regress(total, 3 + 2 * tapers, type, circle)
        u0, v0 = u0 * 0.5, v0 * 0.5
        reach = maths.sqrt(u0 * u0 + v0 * v0)  # taken off, so that a shallow arc keeps its digits

        def profile(point: Point) -> Row:
            u, v, h = axes.to_local(minus(point.x, origin))
            return Row(_radial([u - u0, v - v0])[0] - reach, [one, *([h] if tapers else [])])

        radius, *slope = _regress(total, 1 + tapers, type, profile)
        point = [p + q for p, q in zip(origin, axes.to_space([u0, v0, zero]), strict=True)]
        direction = scaled(direction, self.sense(direction, [radius, *slope]))
        return [*point, *direction, radius + reach, *(maths.arctan(abs(each)) for each in slope)]

    def _flatness(self, constants: Vector, parameters: Vector) -> Value:
        """One at the largest radius that the solver may try."""
        if self.holds_radius:
            return lang.constant(0, parameters[4].type)
        return parameters[4] * parameters[4] / (constants[-1] * _FLATTEST**2 + tiny(parameters[4]))

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        radius = select(self._flatness(constants, parameters) > 1, math.nan, parameters[4])
        return super().rows(constants, [*parameters[:4], radius, *parameters[5:]])

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        """A fit that has run up against the largest radius, or a cone against the right angle, is after a plane."""
        answer = super().answer(constants, parameters, normal, inverse, data_epsilon)
        is_curved = self._flatness(constants, parameters) < 0.25
        for angle in parameters[5:]:
            is_curved &= abs(angle) < _WIDEST
        return answer._replace(exists=answer.exists & is_curved)

    def begin(self, given: Vector, origin: Vector, moments: NormalEquations | None) -> tuple[Vector, Vector]:
        """Within those limits, or the fit would end as not finite."""
        angles = [lang.minimum(lang.maximum(angle, -_WIDEST), _WIDEST) for angle in given[7:]]
        constants, start = super().begin([*given[:7], *angles], origin, moments)
        start[4] = select(self._flatness(constants, start) > 1, 0, start[4])
        return constants, start

    def distances(self, sizes: Vector) -> Callable[[Vector], list[Distance]]:
        zero, one = (lang.constant(number, sizes[0].type) for number in (0, 1))

        def at(local: Vector) -> list[Distance]:
            radial, inverse = _radial(local)
            return [Distance(radial - sizes[0], [local[0] * inverse, local[1] * inverse, zero], [one])]

        return at


@dataclass(frozen=True)
class Cone(Cylinder):
    """One nappe. The solver's angle has a sign, and passes through the cylinder."""

    holds_angle: bool = False
    sets_per_clean_one = 192
    plain_tol_factor = 1e-5

    @property
    def size_count(self) -> int:
        return 2

    def sizes_at(self, sizes: Vector, height: Value) -> Vector:
        return sizes if self.holds_radius else [sizes[0] + height * maths.tan(sizes[1]), sizes[1]]

    def distances(self, sizes: Vector) -> Callable[[Vector], list[Distance]]:
        radius, angle = sizes
        cosine, sine = maths.cos(angle), maths.sin(angle)
        cosine = select(abs(angle) < math.pi / 2, cosine, math.nan)  # the solver rejects a step past the plane
        cotangent, by_angle = cosine / sine, radius / (sine * sine)

        def at(local: Vector) -> list[Distance]:
            (radial, inverse), height = _radial(local), local[2]
            value, along = (radial - radius) * cosine - height * sine, (radial - radius) * sine + height * cosine
            is_behind = radial < value * cosine  # the apex, which is then the nearest point
            rise = height + radius * cotangent
            square = radial * radial + rise * rise
            nearness = maths.rsqrt(square)
            outward, upward = select(is_behind, nearness, cosine * inverse), select(is_behind, rise * nearness, -sine)
            parts = [select(is_behind, -(upward * cotangent), cosine), select(is_behind, upward * by_angle, along)]
            normal = [local[0] * outward, local[1] * outward, upward]
            return [Distance(select(is_behind, square * nearness, value), normal, parts)]

        return at

    def sense(self, direction: Vector, sizes: Vector) -> Value:
        return maths.copysign(lang.constant(1, sizes[1].type), sizes[1])

    def unframed(self, frame: Vector, parameters: Vector) -> tuple[Vector, Matrix]:
        (*others, angle), jacobian = super().unframed(frame, parameters)
        jacobian[-1][-1] = self.sense([], parameters[-2:])
        return [*others, abs(angle)], jacobian
