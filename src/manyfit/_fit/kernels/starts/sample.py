"""Some of a shape's points, on chip, where every lane of a team reads them all."""

from collections.abc import Callable

from .... import _lang as lang
from ...._lang import F32, I32, U32, Operand, Value, Var, maths, select
from ...._lang.random import Shuffle, Stream, next_word, to_uniform
from ...maths.linear import Unrolled, add_up, dot
from ...maths.problem import Point, Vector
from ...maths.shapes.base import tiny
from ...maths.shapes.frames import minus
from ..points import Points, Visitor
from ..spec import KernelSpec

SHARE = 8  # one point in so many is taken, between the launch's "least_sampled" and "most_sampled"
_WEISZFELD_STEPS = 4
_SHUFFLES_BLOCKS = 2  # of the stream
_MOST_RIVALS = 64  # for one place in the sample
_RIDGE = 1e-5  # of the points' variance: what is thinner counts as so thick
_REMOTEST, _HEAVIEST = 1e6, 1e9  # these keep a point's importance within float32


def sample_columns(spec: KernelSpec) -> int:
    return len([column for column in spec.layout.columns if column.role == "x"]) + 1


class Sample(Points):
    """Drawn at random from the points that are not missing. It holds them about its `centre`, in units of its `scale`.

    Points come in float32. Under a robust loss their weights turn distances into units of `f_scale`. Otherwise it
    favours the points that have most say, and its weights make up for that.
    """

    def __init__(self, spec: KernelSpec, team: lang.Team, points: Points, stream: Stream) -> None:
        self._plan, self._team, self._type, self._width = spec.plan, team, spec.attempt.type, sample_columns(spec)
        self._memory, is_robust = lang.on_chip(self._type, None), spec.options.loss != "linear"
        self._room = lang.scalar("most_sampled", I32)
        self._all = lang.uniform(points.length)
        order = Shuffle(stream, lang.maximum(self._all, 1))
        self.length, seen = self._draw(points, order)
        self.steps = self.length
        if not is_robust:
            self._exchange(points, order, seen, stream)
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

    def _in_turn(self, points: Points, order: Shuffle, turn: Value) -> tuple[Vector, Value]:
        """A point's row, and whether it is there."""
        length = self._all
        point, counts = points.of_index(select(turn < length, order[lang.minimum(turn, length - 1)], length))
        return [*point.x, lang.constant(1, self._type) if point.weight is None else point.weight], counts

    def _draw(self, points: Points, order: Shuffle) -> tuple[Value, Value]:
        """Returns how many there are, and how many turns of the order that took."""
        team, length = self._team, self._all
        wanted = lang.maximum(length // SHARE, lang.scalar("least_sampled", I32))
        wanted, used = lang.minimum(wanted, self._room), Var(0, I32)
        seen, taken, bit = Var(0, I32), Var(0, I32), lang.constant(1, U32) << team.lane.to(U32)
        lang.barrier()  # the group's last fit may still be reading
        with lang.loop() as go_on_if:
            go_on_if((seen.value < length) & (taken.value < wanted))
            turn = seen.value + team.lane
            row, counts = self._in_turn(points, order, turn)
            (bits,) = team.sum([select(counts, bit, 0)])
            place = taken.value + lang.popcount(bits & (bit - 1)).to(I32)
            with lang.when(counts & (place < wanted)):
                self._put(place, row)
                used.value = turn + 1
            seen.value, taken.value = seen.value + team.size, taken.value + lang.popcount(bits).to(I32)
        lang.barrier()
        return lang.minimum(taken.value, wanted), team.max(used.value)

    def _importance(self) -> Callable[[Vector], tuple[Value, Value]]:
        """Of a row: its squared weight, and a factor that grows with its Mahalanobis distance from those drawn."""
        team, origin, size = self._team, self._row(lang.constant(0, I32))[:-1], self._width - 1
        pairs = [(j, k) for j in range(size) for k in range(j + 1)]
        sums, heaviest = [Var(0, self._type) for _ in range(size + len(pairs))], Var(tiny(origin[0]), self._type)
        for i in team.share(self.length):
            *x, own = self._row(i)
            offsets, heaviest.value = minus(x, origin), lang.maximum(heaviest.value, own)
            for total, term in zip(sums, [*offsets, *(offsets[j] * offsets[k] for j, k in pairs)], strict=True):
                total.value += term
        means = [total / self.length.to(self._type) for total in team.sum([total.value for total in sums])]
        spread = {(j, k): mean - means[j] * means[k] for (j, k), mean in zip(pairs, means[size:], strict=True)}
        ridge = add_up([spread[j, j] for j in range(size)]) * _RIDGE + tiny(origin[0])
        cholesky = Unrolled([[spread[max(j, k), min(j, k)] for k in range(size)] for j in range(size)], [ridge] * size)
        per_weight = 1 / team.max(heaviest.value)

        def of(row: Vector) -> tuple[Value, Value]:
            offsets, weight = (
                minus(minus(row[:-1], origin), means[:size]),
                lang.minimum(row[-1] * per_weight, _HEAVIEST),
            )
            remoteness = size + dot(offsets, cholesky.backward(cholesky.forward(offsets)))
            remoteness = select((remoteness >= 1) & (remoteness < _REMOTEST), remoteness, _REMOTEST)
            return weight * weight, remoteness * remoteness

        return of

    def _exchange(self, points: Points, order: Shuffle, seen: Value, stream: Stream) -> None:
        """The other points vie for the places, by weighted reservoir sampling (Chao, 1982).

        So a few precise points among many rough ones are not missed, nor a few beside a dense line or ring.
        """
        importance, count = self._importance(), lang.maximum(self.length, 1)
        rivals = lang.minimum((self._all - seen + count - 1) // count, _MOST_RIVALS)
        lang.barrier()
        for i in self._team.share(self.length):
            square, factor = importance(row := self._row(i))
            kept, total = [Var(entry) for entry in (*row[:-1], factor)], Var(square * factor)
            word = Var(stream.words(_SHUFFLES_BLOCKS + i)[0])
            for k in lang.count(0, rivals):
                row, counts = self._in_turn(points, order, seen + k * count + i)
                square, factor = importance(row)
                total.value += (own := select(counts, square * factor, 0))
                word.value = next_word(word.value)
                wins = to_uniform(word.value, self._type) * total.value < own
                for entry, new in zip(kept, (*row[:-1], factor), strict=True):
                    entry.value = select(wins, new, entry.value)
            self._put(i, [*(entry.value for entry in kept[:-1]), maths.sqrt(total.value / kept[-1].value)])
        lang.barrier()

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
        return Point(x, [], weight, None, [])

    def sweep(self, visit: Visitor, first: Operand, stop: Value) -> None:
        together = self._plan.together
        end = first + (stop - first) // together * together
        for i in lang.count(first, end, together):
            visit([(self.point(i + k), None) for k in range(together)])
        for i in lang.count(end, stop) if together > 1 else ():
            visit([(self.point(i), None)])

    def stand_in(self) -> Point:
        *x, weight = (lang.no_fuse(lang.constant(k, F32)) for k in range(self._width))
        return Point(x, [], weight, None, [])
