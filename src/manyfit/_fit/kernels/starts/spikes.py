"""A fit's points without its spikes, for a guess under a robust loss.

By size alone a spike cannot be told from a strong peak, or from the start of a decay. But those lift their nearest
points, which a lone spike does not, and have flanks, which a run of spikes has not. So while the point furthest from
the mean stands out and lacks either, it is left out, and all others of its size with it. The spikes that remain are
smaller than the signal, or ride on it. Nearness is by x, so the points may come in any order and in any dimension.
"""

import functools
import math
from collections.abc import Callable

from .... import _lang as lang
from ...._lang import Value, Var, select
from ...maths.problem import Point
from ..points import Points
from .reductions import reduced

_STANDS_OUT = 2.5  # times the mean deviation: equal spikes do so while they are under a fifth of the points
_FOOT, _SHOULDER = 0.03, 0.9  # the shares of the height between which a flank lies
_REACH = 2.3  # how far it may lie, in units of the distance to the nearest point beneath the foot
_NEIGHBOURS = 0.2  # the least mean share of a peak's nearest points: a Gaussian's, if sigma is 0.56 of their spacing
_SCATTER = 0.1  # the ground's mean deviation, as a share of the height, above which a spike may be a faint peak's top
_SHRUNK = 2.0**-24  # scales y, so that sums of the largest numbers do not overflow


class WithoutSpikes(Points):
    def __init__(self, team: lang.Team, points: Points, type: lang.Type) -> None:
        self._given, self.steps, self.length = points, points.steps, points.length
        self._over, self._type = functools.partial(reduced, team, self, type), type
        self._low, self._high = Var(-math.inf, type), Var(math.inf, type)
        with lang.loop() as go_on_if:
            go_on_if(team.anyone(self._leave_out_furthest()))

    def _mean(self, term: Callable[[Point], Value], where: Callable[[Point], Value]) -> Value:
        total, count = self._over(
            ["sum"] * 2, lambda point: [[select(counts := where(point), term(point), 0)], [counts.to(self._type)]]
        )
        return total / count

    def _leave_out_furthest(self) -> Value:
        """If it is a spike. Returns whether it is."""

        def y(point: Point) -> Value:
            return point.y[0] * _SHRUNK

        def distance(point: Point) -> Value:
            """Squared."""
            return sum(((a - b) * (a - b) for a, b in zip(point.x, summit, strict=True)), lang.constant(0, self._type))

        def share(point: Point) -> Value:
            return (y(point) - ground) * (1 / (top - ground))

        def is_flank(point: Point) -> Value:
            return (share(point) >= _FOOT) & (share(point) < _SHOULDER) & (distance(point) <= _REACH**2 * foot)

        mean = self._mean(y, lambda _: lang.constant(True, lang.BOOL))
        deviations, count, top, *summit = self._over(
            ["sum", "sum", *["at_largest"] * (1 + len(self.stand_in().x))],
            lambda point: [[size := abs(y(point) - mean)], [size * 0 + 1], *([v, size] for v in (y(point), *point.x))],
        )
        usual = abs(top - mean) / _STANDS_OUT
        ground = self._mean(y, lambda point: abs(y(point) - mean) < usual)
        foot, nearest = self._over(
            ["min"] * 2,
            lambda point: [[select(c, distance(point), math.inf)] for c in (share(point) < _FOOT, distance(point) > 0)],
        )
        (flanks,) = self._over(["sum"], lambda point: [[is_flank(point).to(self._type)]])
        around = self._mean(share, lambda point: (distance(point) > 0) & (distance(point) < 1.5 * nearest))
        scatter = self._mean(lambda point: abs(share(point)), lambda point: abs(y(point) - mean) < usual)
        fence, low, high = ground + _SHOULDER * (top - ground), self._low.value, self._high.value
        is_spike = (deviations < usual * count) & (scatter < _SCATTER) & ((flanks < 2) | (around < _NEIGHBOURS))
        is_spike &= (fence > low) & (fence < high)  # whatever the rounding, the rounds end
        self._low.value = select(is_spike & (top < ground), fence, low)
        self._high.value = select(is_spike & (top > ground), fence, high)
        return is_spike

    def _fenced(self, point: Point, counts: Value) -> tuple[Point, Value]:
        y = point.y[0] * _SHRUNK
        return point, counts & (y > self._low.value) & (y < self._high.value)

    def at(self, step: Value) -> tuple[Point, Value]:
        return self._fenced(*self._given.at(step))

    def of_index(self, index: Value) -> tuple[Point, Value]:
        return self._fenced(*self._given.of_index(index))

    def index(self, step: Value) -> Value:
        return self._given.index(step)

    def stand_in(self) -> Point:
        return self._given.stand_in()
