"""Some of a shape's points, on chip, where every lane of a team reads them all."""

from .... import _lang as lang
from ...._lang import F32, I32, U32, Operand, Value, Var, maths, select
from ...._lang.random import Shuffle, Stream
from ...maths.linear import dot
from ...maths.problem import Point, Vector
from ...maths.shapes.base import tiny
from ...maths.shapes.frames import minus
from ..points import Points, Visitor
from ..spec import KernelSpec

SHARE = 8  # one point in so many is taken, between the launch's "least_sampled" and "most_sampled"
_WEISZFELD_STEPS = 4


def sample_columns(spec: KernelSpec) -> int:
    return len([column for column in spec.layout.columns if column.role == "x"]) + 1


class Sample(Points):
    """Drawn at random from the points that are not missing. It holds them about its `centre`, in units of its `scale`.

    Points come in float32. Under a robust loss their weights turn distances into units of `f_scale`.
    """

    def __init__(self, spec: KernelSpec, team: lang.Team, points: Points, stream: Stream) -> None:
        self._team, self._type, self._width = team, spec.attempt.type, sample_columns(spec)
        self._memory, is_robust = lang.on_chip(self._type, None), spec.options.loss != "linear"
        self._room = lang.scalar("most_sampled", I32)
        self._is_weighted = is_robust or spec.layout.has("sigma")
        self.steps = self.length = self._draw(points, stream)
        self.tally = self.length.to(lang.I64), lang.constant(0, F32)
        self.centre, self.scale, weight = self._middle(is_robust)
        per_length = 1 / self.scale
        per_weight = self.scale / lang.scalar("outliers_begin", self._type) if is_robust else 1 / weight
        for i in team.share(self.length):
            *x, own = self._row(i)
            self._put(i, [*(entry * per_length for entry in minus(x, self.centre)), own * per_weight])
        lang.barrier()

    def _row(self, i: Value) -> Vector:
        return [self._memory[i + self._room * k] for k in range(self._width)]

    def _put(self, i: Value, row: Vector) -> None:
        for k, entry in enumerate(row):
            self._memory[i + self._room * k] = entry

    def _draw(self, points: Points, stream: Stream) -> Value:
        """Returns how many there are."""
        team, length = self._team, lang.uniform(points.length)
        wanted = lang.maximum(length // SHARE, lang.scalar("least_sampled", I32))
        wanted, order = lang.minimum(wanted, self._room), Shuffle(stream, lang.maximum(length, 1))
        seen, taken, bit = Var(0, I32), Var(0, I32), lang.constant(1, U32) << team.lane.to(U32)
        lang.barrier()  # the group's last fit may still be reading
        with lang.loop() as go_on_if:
            go_on_if((seen.value < length) & (taken.value < wanted))
            turn = seen.value + team.lane
            point, counts = points.of_index(select(turn < length, order[lang.minimum(turn, length - 1)], length))
            (bits,) = team.sum([select(counts, bit, 0)])
            place = taken.value + lang.popcount(bits & (bit - 1)).to(I32)
            with lang.when(counts & (place < wanted)):
                self._put(place, [*point.x, lang.constant(1, self._type) if point.weight is None else point.weight])
            seen.value, taken.value = seen.value + team.size, taken.value + lang.popcount(bits).to(I32)
        lang.barrier()
        return lang.minimum(taken.value, wanted)

    def _middle(self, is_robust: bool) -> tuple[Vector, Value, Value]:
        """The mean, or for a robust loss nearly the geometric median; a typical distance from it; the mean weight."""
        team, type = self._team, self._type
        centre, scale, weight = [Var(0, type) for _ in range(self._width - 1)], Var(0, type), Var(0, type)
        last, count = 1 + _WEISZFELD_STEPS * is_robust, self.length.to(type)
        for step in lang.count(0, last + 1):
            sums = [Var(0, type) for _ in range(self._width + 2)]
            here = [entry.value for entry in centre]
            for i in team.share(self.length):
                *x, own = self._row(i)
                offsets = minus(x, here)
                distance = maths.sqrt(dot(offsets, offsets))
                pull = select(step == 0, 1, 1 / (distance + (0.1 * scale.value + tiny(own) ** 0.5)))
                for total, term in zip(
                    sums, [pull, maths.sqrt(distance), own, *(pull * d for d in offsets)], strict=True
                ):
                    total.value += term
            pulls, roots, weights, *moves = team.sum([total.value for total in sums])
            for entry, old, move in zip(centre, here, moves, strict=True):
                entry.value = select(step < last, old + move / pulls, old)
            scale.value, weight.value = select(step == 0, 0, (roots / count) * (roots / count)), weights / count
        return [entry.value for entry in centre], select(scale.value > 0, scale.value, 1), weight.value

    def point(self, i: Value) -> Point:
        *x, weight = (entry.to(F32) for entry in self._row(i))
        return Point(x, [], weight if self._is_weighted else None, None, [])

    def sweep(self, visit: Visitor, first: Operand, stop: Value) -> None:
        for i in lang.count(first, stop):
            visit([(self.point(i), None)])

    def stand_in(self) -> Point:
        *x, weight = (lang.no_fuse(lang.constant(k, F32)) for k in range(self._width))
        return Point(x, [], weight if self._is_weighted else None, None, [])
