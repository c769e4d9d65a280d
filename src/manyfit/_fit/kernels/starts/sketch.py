"""A small, tidy copy of one spectrum, in which to look for peaks.

Its points are in order of x, with none missing and no lone spike. x runs from zero to one and y has a spread of one, so
float32 will do wherever the data lie. A point's weight is the reciprocal of its noise. The team is a whole group, or
one lane with a copy of its own.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from .... import _lang as lang
from ...._lang import F32, I32, I64, Operand, Value, Var, maths, select
from ...maths.losses import ROBUST
from ...maths.problem import Point, Vector
from ...maths.solver import assign, values
from ..points import Points, Visitor
from ..spec import KernelSpec
from .reductions import reduced
from .spikes import WithoutSpikes

_LEAST_NOISE = 2e-3  # of the spread: the stand-ins for the model's terms are no better than that


class Bump(NamedTuple):
    """A stretch of residuals that stands out."""

    score: Value  # by how much the cost would fall without it, roughly
    center: Value
    width: Value  # half of that at half height
    height: Value  # from a sketch, the mean of its weighted residuals


class Sketch(Points):
    """Of more than `capacity` points, neighbours are averaged. A plan with its points on chip must have no more."""

    def __init__(self, spec: KernelSpec, team: lang.Team, points: Points, capacity: int) -> None:
        self._team, self._loss = team, spec.options.loss
        array = lang.private if team.size == 1 else lang.on_chip
        self._stored = [array(F32, capacity) for _ in range(3 + len(points.stand_in().arrays))]
        self._x, self._y, self._weight = self._stored[:3]
        self._scratch = array(F32, 2 * capacity + 16)
        if self._loss in ROBUST:
            points = WithoutSpikes(team, points, spec.attempt.type)
        self._measure(points, spec.attempt.type)
        if spec.plan.points_on_chip:
            run = lang.constant(1, I32)
        else:
            run = lang.maximum((points.length + (capacity - 1)) // capacity, 1)
        filled = (points.length + (run - 1)) // run
        longest = lang.Team().max(filled) if lang.target().is_cpu else filled  # keeps a vector's lanes in step
        self.steps = lang.maximum((longest + (team.size - 1)) // team.size, 1)
        team.barrier()
        self._fill(points, run, filled)
        self._sort()
        self._clean(run == 1)
        self.tally = self.count.to(I64), lang.constant(0, F32)

    def _measure(self, points: Points, type: lang.Type) -> None:
        over, one = functools.partial(reduced, self._team, points, type), lang.constant(1, type)
        self.low, high, least = over(["min", "max", "min"], lambda point: [point.x[:1], point.x[:1], point.y])
        total, count = over(["sum"] * 2, lambda point: [[point.y[0] - least], [one]])
        self.span, self.level = high - self.low, least + total / count
        mean = over(["sum"], lambda point: [[abs(point.y[0] - self.level)]])[0] / count
        self.spread = select(mean > 0, mean, 1)

    def _fill(self, points: Points, run: Value, filled: Value) -> None:
        """A run's points are averaged if they lie together, which they do unless they are shuffled."""
        team, reach, present = self._team, 2 / filled.to(F32), Var(0, I32)
        for i in team.share(self.steps * team.size):
            total, means = Var(0, F32), [Var(0, F32) for _ in self._stored[1:]]
            for k in lang.count(0, run):
                point, counts = points.of_index(i * run + k)
                scaled = [(point.x[0] - self.low) / self.span, (point.y[0] - self.level) / self.spread, *point.arrays]
                own = [each.to(F32) for each in scaled]
                weight = lang.constant(1, F32) if point.weight is None else (point.weight * self.spread).to(F32)
                counts &= (weight * weight > 0) & ((total.value == 0) | (abs(own[0] - means[0].value) <= reach))
                total.value += select(counts, weight * weight, 0)
                share = weight * weight / total.value
                for mean, value in zip(means, own, strict=True):
                    mean.value += select(counts, share * (value - mean.value), 0)
            x, y, *arrays = values(means)
            for column, value in zip(self._stored, [x, y, maths.sqrt(total.value), *arrays], strict=True):
                column[i] = value
            present.value += (total.value > 0).to(I32)
        self.count = team.sum([present.value])[0]
        team.barrier()

    def _sort(self) -> None:
        """Bitonic, with the empty places last. Every comparison has the same direction, so any length will do."""
        team, length, is_astray = self._team, self.steps * self._team.size, Var(False, lang.BOOL)
        direction = select(self._x[0] > self._x[lang.maximum(self.count - 1, 0)], lang.constant(-1, F32), 1)

        def key(i: Value) -> Value:
            return select(self._weight[i] > 0, self._x[i] * direction, 2)

        for i in team.share(length - 1):
            is_astray.value |= key(i) > key(i + 1)
        block, is_needed = Var(1, I32), team.anyone(is_astray.value)
        team.barrier()
        with lang.loop() as go_on_if:
            go_on_if(is_needed & (block.value < length))
            gap = Var(block.value)
            with lang.loop() as narrow_if:
                narrow_if(gap.value > 0)
                flipped = select(gap.value == block.value, 2 * gap.value - 1, gap.value)
                for pair in team.share(lang.minimum(length, (length + gap.value) >> 1)):
                    i = pair + (pair & -gap.value)
                    j = i ^ flipped
                    with lang.when(j < length):
                        is_swapped = key(i) > key(j)
                        for column in self._stored:
                            a, b = column[i], column[j]
                            column[i], column[j] = select(is_swapped, b, a), select(is_swapped, a, b)
                team.barrier()
                gap.value >>= 1
            block.value *= 2

    def _clean(self, may_have_spikes: Value) -> None:
        """Scale the weights by the noise, and take a point that rises far above flat ground down to its neighbours."""
        team, count, y, weight, padded = self._team, self.count, self._y, self._weight, self._scratch
        for i in team.share(count):
            padded[i + 2] = y[i]
        for k in team.share(2):  # mirrored at the ends
            inward = lang.maximum(lang.minimum(k + 1, count - 1), 0)
            padded[1 - k], padded[count + 2 + k] = y[inward], y[lang.maximum(count - 1 - inward, 0)]
        team.barrier()
        if self._loss == "poisson":
            for i in team.share(count):
                mean = (padded[i + 1] + padded[i + 2] + padded[i + 3]) / 3
                variance = lang.maximum(self.level.to(F32) + self.spread.to(F32) * mean, 0) + 1
                weight[i] *= self.spread.to(F32) * maths.rsqrt(variance)
        noise = Var(math.inf, F32)
        for _ in lang.count(0, 4):  # from second differences, each time with the outlying ones cut down further
            total = Var(0, F32)
            for i in team.share(count):
                bend = abs(2 * padded[i + 2] - padded[i + 1] - padded[i + 3]) * math.sqrt(math.pi / 12)
                total.value += lang.minimum(lang.maximum(bend, _LEAST_NOISE) * weight[i], 2.5 * noise.value)
            noise.value = team.sum([total.value])[0] / count.to(F32)
        precision, steepest = 1 / noise.value, 3 if self._loss in ROBUST else 8
        for i in team.share(count):
            before, left, here, right, after = (padded[i + k] for k in range(5))
            median = lang.minimum(lang.maximum(here, lang.minimum(left, right)), lang.maximum(left, right))
            excess, flanks = here - median, (left + right - before - after) * 0.5
            weight[i] *= precision
            is_spike = (abs(excess) * weight[i] > 4) & (excess * excess > steepest * flanks * excess)
            y[i] = select(is_spike & may_have_spikes, median, here)
        team.barrier()

    def at(self, step: Value) -> tuple[Point, Value]:
        """An empty place has no weight."""
        x, y, weight, *arrays = (column[step * self._team.size + self._team.lane] for column in self._stored)
        return Point([x], [y], weight, None, arrays), lang.constant(True, lang.BOOL)

    def sweep(self, visit: Visitor, first: Operand, stop: Value) -> None:
        for step in lang.count(first, stop):
            visit([(self.at(step)[0], None)])

    def stand_in(self) -> Point:
        x, y, weight, *arrays = (lang.no_fuse(lang.constant(k, F32)) for k in range(len(self._stored)))
        return Point([x], [y], weight, None, arrays)

    def strongest(
        self, residual: Callable[[Point], Value], is_allowed: Callable[[Value, Value, Value], Value]
    ) -> tuple[Bump, Value]:
        """Of the runs of 2, 3, 4, 6, 8, 12, … points, the one whose weighted residuals add up to most, and the weight
        at its middle. `is_allowed` takes a run's two ends and its sum."""
        team, cells = self._team, self._scratch
        for step in lang.count(0, self.steps):
            cells[step * team.size + team.lane] = residual(self.at(step)[0])
        best = [Var(start, F32) for start in (0, 0, 2, 0)]  # the score, the first point, how many, and their sum
        start, length, each = Var(0, I32), Var(self.steps * team.size), Var(1, I32)
        with lang.loop() as go_on_if:
            team.barrier()
            go_on_if(length.value > 2)
            for j in team.share(length.value - 1):
                first, total = j * each.value, cells[start.value + j]
                for more in (1, 2):
                    total, points = total + cells[start.value + j + more], each.value * (more + 1)
                    score = total * total * (1 / points.to(F32))
                    last = lang.minimum(first + points, self.steps * team.size) - 1
                    is_better = (score > best[0].value) & (first + points <= self.count) & (2 * points <= self.count)
                    is_better &= is_allowed(self._x[first], self._x[last], total)
                    new = [score, first.to(F32), points.to(F32), total]
                    assign(best, [select(is_better, a, b) for a, b in zip(new, values(best), strict=True)])
            coarser = start.value + length.value + 1  # the last run reads one cell too far, in vain
            for j in team.share(length.value >> 1):
                cells[coarser + j] = cells[start.value + 2 * j] + cells[start.value + 2 * j + 1]
            start.value, length.value, each.value = coarser, length.value >> 1, each.value * 2
        score, first, points, total = team.reduce(values(best), _better)
        first, last = first.to(I32), lang.minimum((first + points).to(I32), lang.maximum(self.count, 1)) - 1
        middle, extent = (first + last) >> 1, abs(self._x[last] - self._x[first]) * points / (points - 1)
        center = (self._x[middle] + self._x[first + last - middle]) * 0.5
        width = select(extent > 0, extent, 2 / self.count.to(F32)) * 0.42
        return Bump(score, center, width, total / points), self._weight[middle]


def _better(a: Vector, b: Vector) -> Vector:
    is_first = (a[0] > b[0]) | ((a[0] == b[0]) & ((a[1] < b[1]) | ((a[1] == b[1]) & (a[2] <= b[2]))))
    return [select(is_first, p, q) for p, q in zip(a, b, strict=True)]
