"""Frames of reference: axes about a direction, their turning, and the principal axes of a set of points."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from .... import _lang as lang
from ...._lang import Value, Var, maths, select
from ..linear import add_up, dot
from ..problem import Linearisation, Matrix, NormalEquations, Point, Row, Vector
from .base import tiny

_MOST_SWEEPS = 12


def cross(a: Vector, b: Vector) -> Vector:
    return [dot([a[i], -a[j]], [b[j], b[i]]) for i, j in ((1, 2), (2, 0), (0, 1))]


def minus(a: Vector, b: Vector) -> Vector:
    """Of `b`, only as many entries count as `a` has."""
    return [p - q for p, q in zip(a, b, strict=False)]


def scaled(vector: Vector, factor: Value) -> Vector:
    return [entry * factor for entry in vector]


def unit(vector: Vector) -> Vector:
    return scaled(vector, 1 / maths.sqrt(dot(vector, vector)))


def sign_of_largest(vector: Vector) -> Value:
    """±1. Of equal components the last counts."""
    largest = vector[0]
    for entry in vector[1:]:
        largest = select(abs(entry) >= abs(largest), entry, largest)
    return maths.copysign(lang.constant(1, largest.type), largest)


class Turn(NamedTuple):
    """By the tangent of half its angle, which needs no trigonometry. `rate` is the angle's derivative by that."""

    cosine: Value
    sine: Value
    rate: Value

    @staticmethod
    def of(tangent: Value) -> Turn:
        rate = 2 / (1 + tangent * tangent)
        return Turn(rate - 1, rate * tangent, rate)

    def applied(self, first: Vector, second: Vector) -> tuple[Vector, Vector]:
        """The first axis turns towards the second."""
        pairs = list(zip(first, second, strict=True))
        return [self.cosine * a + self.sine * b for a, b in pairs], [self.cosine * b - self.sine * a for a, b in pairs]


class Axes(NamedTuple):
    first: Vector
    second: Vector
    normal: Vector

    @staticmethod
    def about(normal: Vector) -> Axes:
        """Two unit vectors across a third, without a branch (Duff and others, 2017)."""
        x, y, z = normal
        sign = maths.copysign(lang.constant(1, z.type), z)
        a = -1 / (sign + z)
        return Axes([1 + sign * x * x * a, sign * x * y * a, -(sign * x)], [x * y * a, sign + y * y * a, -y], normal)

    def to_space(self, local: Vector) -> Vector:
        return [dot(local, list(column)) for column in zip(*self, strict=True)]

    def to_local(self, vector: Vector) -> Vector:
        return [dot(vector, axis) for axis in self]


def scatter_rows(origin: Vector, size: int) -> Linearisation:
    """The last coordinate against the others and one, all from the origin, with empty columns up to `size`."""
    zero, one = (lang.constant(number, origin[0].type) for number in (0, 1))

    def at(point: Point) -> list[Row]:
        *others, last = minus(point.x, origin)
        return [Row(last, [*others, one, *[zero] * (size - len(origin))])]

    return Linearisation([one] * size, at)


class Scatter(NamedTuple):
    """Of weighted points. `blur` is how far rounding in the sums may have moved an entry of the covariance."""

    centroid: Vector
    covariance: Matrix
    blur: Value

    @staticmethod
    def of(origin: Vector, sums: NormalEquations) -> Scatter:
        """From the sums of `scatter_rows`, or of any rows whose parts and residual begin and end as those do."""
        last = len(origin) - 1
        each = 1 / sums.matrix[last][last]
        mean = scaled([*sums.matrix[last][:last], sums.gradient[last]], each)
        raw = [[*sums.matrix[i][:last], sums.gradient[i]] for i in range(last)] + [[*sums.gradient[:last], sums.cost]]
        return Scatter.about(origin, mean, [scaled(row, each) for row in raw])

    @staticmethod
    def about(origin: Vector, mean: Vector, squares: Matrix) -> Scatter:
        """From the means of the offsets from the origin, and of their products."""
        places, type = range(len(origin)), mean[0].type
        covariance = [[squares[i][j] - mean[min(i, j)] * mean[max(i, j)] for j in places] for i in places]
        blur = add_up([squares[i][i] for i in places]) * (float(np.finfo(type).eps) * (32 if type == lang.F32 else 256))
        return Scatter([p + m for p, m in zip(origin, mean, strict=True)], covariance, blur)

    def principal_axes(self) -> tuple[Vector, Matrix]:
        """The variances, largest first, and their directions. Jacobi's rotations resolve the small ones too."""
        places, type = range(len(self.centroid)), self.blur.type
        pairs = list(itertools.combinations(places, 2))
        trace = lang.maximum(add_up([self.covariance[i][i] for i in places]), tiny(self.blur))
        kept = {(i, j): Var(self.covariance[i][j] * (1 / trace)) for i in places for j in places[i:]}
        directions, sweeps = [[Var(i == j, type) for j in places] for i in places], Var(0, lang.I32)
        with lang.loop(is_pure=True) as go_on_if:
            m = {place: entry.value for place, entry in kept.items()}
            go_on_if(
                (add_up([abs(m[pair]) for pair in pairs]) > float(np.finfo(type).eps)) & (sweeps.value < _MOST_SWEEPS)
            )
            axes = [[entry.value for entry in row] for row in directions]
            for p, q in pairs:
                half, off = (m[p, p] - m[q, q]) * 0.5, m[p, q]
                tangent = off / (half + maths.copysign(maths.sqrt(half * half + (off * off + tiny(off))), half))
                cosine = 1 / maths.sqrt(1 + tangent * tangent)
                turn = Turn(cosine, tangent * cosine, cosine)
                m[p, p], m[q, q], m[p, q] = m[p, p] + tangent * off, m[q, q] - tangent * off, lang.constant(0, type)
                for r in set(places) - {p, q}:
                    a, b = (min(p, r), max(p, r)), (min(q, r), max(q, r))
                    (m[a],), (m[b],) = turn.applied([m[a]], [m[b]])
                axes[p], axes[q] = turn.applied(axes[p], axes[q])
            for variable, value in zip(
                [*kept.values(), *itertools.chain(*directions)], [*m.values(), *itertools.chain(*axes)], strict=True
            ):
                variable.value = value
            sweeps.value += 1
        rows = [[kept[i, i].value * trace, *(entry.value for entry in directions[i])] for i in places]
        for p, q in pairs:
            swaps, both = rows[q][0] > rows[p][0], list(zip(rows[p], rows[q], strict=True))
            rows[p], rows[q] = [select(swaps, b, a) for a, b in both], [select(swaps, a, b) for a, b in both]
        return [row[0] for row in rows], [row[1:] for row in rows]
