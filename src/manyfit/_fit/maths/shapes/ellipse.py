"""The ellipse.

It is the image of the unit circle under the symmetric matrix [[m + p, q], [q, m - p]], whose eigenvalues are the
semi-axes. Unlike an angle, p and q pass smoothly through the circle.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .... import _lang as lang
from ...._lang import I32, Value, Var, maths, select
from ..linear import Unrolled, add_up, dot, faintest, sandwich
from ..problem import Answer, Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .anchored import Anchored
from .base import tiny
from .circle import taubin
from .frames import Scatter, minus

_MOST_STEPS = 40
_ROUND = 12.0  # χ² of p and q, which one noisy circle in 400 exceeds
_AS_NEAR = 2.5  # times the squared distances of the direct fit
_NEARLY_ONE = 1.001  # the ratio of the axes of a round start, so that its angle has a slope
_LONGEST = 1e4  # in units of the points' spread. Beyond it, the fit is on its way to a parabola.


def foot_on_ellipse(x: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    """The cosine and sine of the nearest point's eccentric anomaly, for a ≥ b > 0.

    They are ax/(s + a² - b²) and by/s, for the s > 0 that gives them length one (Eberly, 2013). The inverse of that
    length is concave in s and nearly straight, so Newton's method needs a step or two near the curve.
    """
    epsilon, ratio = float(np.finfo(x.type).eps), b / a
    u, v = abs(x) * (1 / a), lang.maximum(abs(y) * (1 / a), epsilon**2) * ratio  # off the axis, where there are two
    focal = (1 - ratio) * (1 + ratio)
    least = lang.maximum(v, u - focal)
    root, steps = Var(lang.maximum(least, ratio * ratio)), Var(0, I32)
    with lang.loop(is_pure=True) as go_on_if:
        s = root.value
        far, near = 1 / (s + focal), 1 / s
        cc, ss = (u * far) * (u * far), (v * near) * (v * near)
        step = (maths.sqrt(cc + ss) - 1) * (cc + ss) / (cc * far + ss * near)
        root.value, steps.value = lang.maximum(least, s + step), steps.value + 1
        go_on_if((abs(step) > s * (0.1 * math.sqrt(epsilon))) & (steps.value < _MOST_STEPS))
    cosine, sine = u * root.value, v * (root.value + focal)
    inverse = 1 / lang.maximum(cosine, sine)
    cosine, sine = cosine * inverse, sine * inverse
    inverse = maths.rsqrt(cosine * cosine + sine * sine)
    return maths.copysign(cosine * inverse, x), maths.copysign(sine * inverse, y)


def _polar(p: Value, q: Value) -> tuple[Value, Value, Value]:
    """The length, and the direction even of nothing."""
    length = maths.sqrt(p * p + q * q)
    return length, select(length > 0, p / length, 1), select(length > 0, q / length, 0)


def _half_angle(cosine: Value, sine: Value) -> tuple[Value, Value]:
    """Up to a common sign."""
    return _polar(select(cosine > 0, 1 + cosine, sine), select(cosine > 0, sine, 1 - cosine))[1:]


def _wrapped(angle: Value) -> Value:
    """Into (-π/2, π/2]."""
    angle = angle - math.pi * maths.rint(angle * (1 / math.pi))
    upright = float(np.nextafter(np.float32(math.pi / 2), 0)) if angle.type == lang.F32 else math.pi / 2
    return select(abs(angle) >= upright * (1 - 8 * float(np.finfo(angle.type).eps)), upright, angle)


def _of_circle(moments: NormalEquations) -> NormalEquations:
    """The sums that a circle's own rows give."""
    order = 1, 2, 0
    matrix = [[moments.matrix[i][j] for j in order] for i in order]
    return moments._replace(matrix=matrix, gradient=[moments.gradient[i] for i in order])


def _scatter_about(conic: Vector, moments: NormalEquations) -> Value:
    """Taubin's estimate of the points' mean squared distance: the conic's squares over those of its gradient."""
    _, d, e, g, h = conic
    squares = moments.cost - 2 * dot(conic, moments.gradient) + sandwich([conic], moments.matrix)[0][0]
    slopes = sandwich([[d, 2 * g - 2, 2 * h], [e, 2 * h, -2 * g - 2]], [row[:3] for row in moments.matrix[:3]])
    return squares / (slopes[0][0] + slopes[1][1])


@dataclass(frozen=True)
class Ellipse(Anchored):
    """The centre, m, p and q."""

    frame_size = 2
    lengths = (2, 3)
    sets_per_clean_one = 32
    has_even_steps = False  # a short arc takes tens

    @property
    def size(self) -> int:
        return 5

    @property
    def places(self) -> tuple[int | None, ...]:
        return 0, 1, None, None, None

    @property
    def operations(self) -> int:
        return 150

    def moments(self, origin: Vector, type: lang.Type) -> Linearisation:
        one = lang.constant(1, type)

        def at(point: Point) -> list[Row]:
            x, y = minus(point.x, origin)
            return [Row(x * x + y * y, [one, x, y, (x - y) * (x + y), 2 * x * y])]

        return Linearisation([one] * 5, at)

    def scatter(self, origin: Vector, moments: NormalEquations) -> Scatter:
        each = 1 / moments.matrix[0][0]
        (x, y), *squares = ([entry * each for entry in row[1:3]] for row in moments.matrix[:3])
        return Scatter.about(origin, [x, y], squares)

    def clearance(self, variances: Vector) -> Value:
        return variances[1]

    def guess(self, origin: Vector, moments: NormalEquations) -> Vector:
        """Fitzgibbon's direct fit (1999) of x² + y² = f + dx + ey + g(x² - y²) + 2hxy.

        It minimises the sum of squares over 1 - g² - h², which is a ridge regression whose ridge is that least ratio.
        Dinkelbach's iteration descends to it through ellipses alone.

        Of a flat, noisy arc it makes a needle with points on both sides, which no step can open. So where a circle is
        nearly as close to the points, that is the start.
        """
        type = moments.cost.type
        zero, epsilon = lang.constant(0, type), float(np.finfo(type).eps)
        linear = Unrolled([row[:3] for row in moments.matrix[:3]], [zero] * 3)
        lines = [moments.matrix[3], moments.matrix[4], moments.gradient]
        by_g, by_h, by_z = (linear.forward(line[:3]) for line in lines)
        gg, gh, hh = lines[0][3] - dot(by_g, by_g), lines[0][4] - dot(by_g, by_h), lines[1][4] - dot(by_h, by_h)
        gz, hz, zz = lines[2][3] - dot(by_g, by_z), lines[2][4] - dot(by_h, by_z), moments.cost - dot(by_z, by_z)
        ridge, found, steps = Var(zz), [Var(zero), Var(zero)], Var(0, I32)
        with lang.loop(is_pure=True) as go_on_if:
            last = lang.maximum(ridge.value, moments.cost * epsilon)
            cholesky = Unrolled([[gg, gh], [gh, hh]], [last, last])
            g, h = cholesky.backward(cholesky.forward([gz, hz]))
            room = 1 - g * g - h * h
            is_ellipse = room > 4 * epsilon
            for variable, value in zip(found, (g, h), strict=True):
                variable.value = select(is_ellipse, value, variable.value)
            ridge.value, steps.value = (zz - g * gz - h * hz - last * (1 - room)) / room, steps.value + 1
            is_falling = lang.maximum(ridge.value, moments.cost * epsilon) < 0.99 * last
            go_on_if(is_ellipse & is_falling & (steps.value < _MOST_STEPS))
        g, h = (variable.value for variable in found)
        f, d, e = linear.backward([z - g * a - h * b for z, a, b in zip(by_z, by_g, by_h, strict=True)])
        half = 0.5 / (1 - g * g - h * h)
        x, y = ((1 + g) * d + h * e) * half, (h * d + (1 - g) * e) * half
        level, flattening = f + 0.5 * (d * x + e * y), _polar(g, h)[0]
        a, b = maths.sqrt(level / (1 - flattening)), maths.sqrt(level / (1 + flattening))
        shape = [origin[0] + x, origin[1] + y, a, b, 0.5 * maths.arctan2(h, g)]
        if self.iterates:
            cx, cy, radius = taubin([zero, zero], _of_circle(moments)).by_centre()
            round = [radius * radius - cx * cx - cy * cy, 2 * cx, 2 * cy, zero, zero]
            is_round = _scatter_about(round, moments) < _AS_NEAR * _scatter_about([f, d, e, g, h], moments)
            circle = [origin[0] + cx, origin[1] + cy, radius * _NEARLY_ONE, radius, shape[4]]
            shape = [select(is_round, *pair) for pair in zip(circle, shape, strict=True)]
        # Any start will do where the points are about to be refused.
        is_sound = (shape[3] > 0) & lang.is_finite(add_up(shape))
        shape = [select(is_sound, *pair) for pair in zip(shape, [*origin, zero + 1, zero + 1, zero], strict=True)]
        if self.iterates:
            return shape
        # This is the answer, so its sums of fourth powers must lie within the type's range.
        is_faint = (moments.cost < faintest(type) / epsilon) & (moments.matrix[1][1] + moments.matrix[2][2] > 0)
        return [select(is_faint | ~lang.is_finite(moments.cost), math.nan, entry) for entry in shape]

    def framed(self, given: Vector, centroid: Vector) -> tuple[Vector, Vector]:
        x0, y0, a, b, theta = given
        half = 0.5 * (abs(a) - abs(b))
        return centroid, [x0, y0, 0.5 * (abs(a) + abs(b)), half * maths.cos(2 * theta), half * maths.sin(2 * theta)]

    def _axes(self, parameters: Vector) -> tuple[Value, Value, Value, Value]:
        """The semi-axes, the longer first, and the direction of that."""
        half, *double = _polar(*parameters[3:])
        return parameters[2] + half, parameters[2] - half, *_half_angle(*double)

    def _parts(self, parameters: Vector, normal: Vector, foot: Vector, cosine: Value, sine: Value) -> Vector:
        """How far the last three parameters move the foot along its normal. Both are in the frame of the axes."""
        stretch, shear = normal[0] * foot[0] - normal[1] * foot[1], normal[0] * foot[1] + normal[1] * foot[0]
        c, s = (cosine - sine) * (cosine + sine), 2 * cosine * sine
        return [dot(normal, foot), c * stretch - s * shear, s * stretch + c * shear]

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        a, b, cosine, sine = self._axes(parameters)
        b = select(b > 0, b, math.nan)  # the solver rejects such a step

        def at(point: Point) -> list[Row]:
            dx, dy = minus(point.x, parameters)
            x, y = cosine * dx + sine * dy, cosine * dy - sine * dx
            foot = list(foot_on_ellipse(x, y, a, b))
            nx, ny = foot[0] * (b / a), foot[1]
            inverse = maths.rsqrt(nx * nx + (ny * ny + tiny(x)))
            nx, ny = nx * inverse, ny * inverse
            parts = [cosine * nx - sine * ny, sine * nx + cosine * ny]
            parts += self._parts(parameters, [nx, ny], foot, cosine, sine)
            return [Row(nx * (x - a * foot[0]) + ny * (y - b * foot[1]), parts)]

        return Linearisation([lang.constant(1, a.type)] * 5, at)

    def magnitude(self, normal: NormalEquations, parameters: Vector) -> Value:
        return (normal.diagonal[0] + normal.diagonal[1]) * parameters[2] * parameters[2]

    def unframed(self, frame: Vector, parameters: Vector) -> tuple[Vector, Matrix]:
        x0, y0, mean, p, q = parameters
        (half, cosine, sine), zero, one = _polar(p, q), lang.constant(0, p.type), lang.constant(1, p.type)
        jacobian = [[one, *[zero] * 4], [zero, one, *[zero] * 3]]
        jacobian += [[zero, zero, one, cosine, sine], [zero, zero, one, -cosine, -sine]]
        jacobian += [[zero, zero, zero, -0.5 * sine / half, 0.5 * cosine / half]]
        return [x0, y0, mean + half, mean - half, _wrapped(0.5 * maths.arctan2(sine, cosine))], jacobian

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        """Where noise or rounding explains p and q, the angle has no error."""
        found, jacobian, exists = super().answer(constants, parameters, normal, inverse, data_epsilon)
        count, weight = normal.count.to(normal.cost.type), normal.diagonal[0] + normal.diagonal[1]
        variance = normal.cost / lang.maximum(count - 5, 1)
        variance += self.rounding_of_points(constants, 4 * data_epsilon) * weight / count
        zero = lang.constant(0, count.type)
        shown = Unrolled([row[3:] for row in inverse[3:]], [zero, zero]).forward(parameters[3:])
        if self.places[4] is None:
            is_round = ~(dot(shown, shown) > _ROUND * variance)
            jacobian[4][3:] = [select(is_round, math.nan, entry) for entry in jacobian[4][3:]]
        return Answer(found, jacobian, exists & (found[2] * found[2] < _LONGEST**2 * constants[-1]))


@dataclass(frozen=True)
class EllipseByAxes(Ellipse):
    """In the user's own parameters, for bounds or fixed values on them. Here `a` is the semi-axis along theta."""

    holds_angle: bool = False
    fixes_axis: bool = False  # unless either holds, the longer is reported first

    @property
    def places(self) -> tuple[int | None, ...]:
        return tuple(range(5))

    def framed(self, given: Vector, centroid: Vector) -> tuple[Vector, Vector]:
        return centroid, given

    def _axes(self, parameters: Vector) -> tuple[Value, Value, Value, Value]:
        a, b, theta = parameters[2:]
        cosine, sine, is_long = maths.cos(theta), maths.sin(theta), a >= b
        return lang.maximum(a, b), lang.minimum(a, b), select(is_long, cosine, -sine), select(is_long, sine, cosine)

    def _parts(self, parameters: Vector, normal: Vector, foot: Vector, cosine: Value, sine: Value) -> Vector:
        a, b = parameters[2:4]
        long, short = normal[0] * foot[0], normal[1] * foot[1]
        turn = lang.maximum(a, b) * normal[1] * foot[0] - lang.minimum(a, b) * normal[0] * foot[1]
        return [select(a >= b, long, short), select(a >= b, short, long), turn]

    def unframed(self, frame: Vector, parameters: Vector) -> tuple[Vector, Matrix]:
        x0, y0, a, b, theta = parameters
        zero, one = (lang.constant(number, a.type) for number in (0, 1))
        swaps = (a < b) & (not (self.holds_angle or self.fixes_axis))
        jacobian = [[one if i == j else zero for j in range(5)] for i in range(5)]
        for i, j in itertools.product((2, 3), repeat=2):
            jacobian[i][j] = (swaps ^ (i == j)).to(a.type)
        theta = theta if self.holds_angle else _wrapped(select(swaps, theta + math.pi / 2, theta))
        return [x0, y0, select(swaps, b, a), select(swaps, a, b), theta], jacobian
