"""The exchange algorithms behind minimum zones, and inscribed and circumscribed circles.

Each keeps the few points that its answer rests on, and takes in the point that lies furthest outside that answer.
"""

import itertools
import math

from .... import _lang as lang
from ...._lang import Value, Var, select
from ..linear import dot
from ..problem import Vector
from ..solver import assign, values
from .frames import minus


class DualSimplex:
    """Minimises objective·z subject to the constraints that `take` is shown, from a corner of artificial ones.

    Coordinate j of that corner must be a bound on the side towards which `objective[j]`, which is not zero, pushes.
    """

    def __init__(self, objective: list[float], corner: Vector) -> None:
        type, places = corner[0].type, range(len(corner))
        self._vertex = [Var(entry) for entry in corner]
        self._multipliers = [Var(abs(entry), type) for entry in objective]
        # The columns of the inverse of the active constraints' matrix.
        self._edges = [[Var(-math.copysign(i == j, objective[j]), type) for i in places] for j in places]
        self._least_pivot = 1e-4 if type == lang.F32 else 1e-10

    @property
    def vertex(self) -> Vector:
        return values(self._vertex)

    def take(self, row: Vector, excess: Value) -> None:
        """The constraint row·z ≤ b, which the vertex exceeds, replaces the one whose multiplier first falls to zero."""
        edges, multipliers = list(map(values, self._edges)), values(self._multipliers)
        shares = [dot(row, edge) for edge in edges]
        ratio, leaving, edge = lang.constant(math.inf, excess.type), lang.constant(-1, lang.I32), edges[0]
        for j, share in enumerate(shares):
            own = lang.maximum(multipliers[j], 0) / share
            is_first = (share > self._least_pivot) & (own < ratio)
            ratio, leaving = select(is_first, own, ratio), select(is_first, j, leaving)
            edge = [select(is_first, new * (1 / share), old) for new, old in zip(edges[j], edge, strict=True)]
        with lang.when(leaving >= 0):
            assign(self._vertex, [z - excess * e for z, e in zip(self.vertex, edge, strict=True)])
            for j, share in enumerate(shares):
                self._multipliers[j].value = select(leaving == j, ratio, multipliers[j] - ratio * share)
                pairs = zip(edges[j], edge, strict=True)
                assign(self._edges[j], [select(leaving == j, e, old - share * e) for old, e in pairs])


class EnclosingCircle:
    """The smallest circle round the points that `take` is shown (Elzinga and Hearn, 1972). Three of them carry it."""

    def __init__(self, first: Vector) -> None:
        self._support = [[Var(entry) for entry in first] for _ in range(3)]
        self._circle = [*map(Var, first), Var(0, first[0].type)]

    @property
    def centre(self) -> Vector:
        return values(self._circle[:2])

    @property
    def squared_radius(self) -> Value:
        return self._circle[2].value

    def take(self, new: Vector) -> None:
        """A point outside lies on the next circle, with one or two of the three."""
        support, best = list(map(values, self._support)), list[Value]()
        offsets = [minus(point, new) for point in support]
        for i, j in itertools.combinations_with_replacement(range(3), 2):
            (ax, ay), (bx, by) = a, b = offsets[i], offsets[j]
            centre = [0.5 * ax, 0.5 * ay]
            if i != j:
                half = 0.5 / (lang.no_fuse(ax * by) - lang.no_fuse(ay * bx))
                centre = [(by * dot(a, a) - ay * dot(b, b)) * half, (ax * dot(b, b) - bx * dot(a, a)) * half]
            square = dot(centre, centre)
            for offset in offsets:
                square = lang.maximum(square, dot(minus(offset, centre), minus(offset, centre)))
            own = [square, *centre, *support[i], *support[j]]
            best = [select(square < best[0], *pair) for pair in zip(own, best, strict=True)] if best else own
        assign(self._circle, [new[0] + best[1], new[1] + best[2], best[0]])
        for variables, point in zip(self._support, (new, best[3:5], best[5:]), strict=True):
            assign(variables, point)
