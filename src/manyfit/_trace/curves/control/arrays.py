"""What becomes of an array that a loop's body writes.

While the body is traced it is a `curve` variable. Along an axis on which each turn writes the next index, and reads
only the last few, those few are carried and the rest is recorded. Along one on which all turns write the same index,
only that one is carried. Whatever is left is carried whole, which costs a copy at each turn.
"""

import functools
from collections.abc import Sequence

from ...stand_ins import Traced
from ..indexing import within
from ..loops import Carried, Loop, Recorded
from ..stand_ins import at, axes_of

_LONGEST_DELAY = 8


class Written:
    def __init__(self, loop: Loop, initial: Traced) -> None:
        self._loop, self._initial, self._g = loop, initial, loop.r.graph
        g, self._axes = self._g, axes_of(self._g, initial.shape)
        self.variable = g.place("curve", g.shape(initial.shape), loop.r.name())
        self.value = Traced(loop.r, g.place("load", self.variable, *self._axes), initial.shape, initial.is_truth)
        self._pins: dict[int, int] = {}  # by axis, the index that all turns write
        self._time: tuple[int, int, int] | None = None  # an axis, the index that a turn writes, and its step
        self._delayed: list[Carried] = []

    def look_at(self, following: Traced, variables: frozenset[int]) -> None:
        """See where the body writes. `variables` are the loop's."""
        g, self._following = self._g, following
        for number, axis in enumerate(self._axes):
            indices = self._indices_written(axis) if g.steps[axis][0] == "axis" else None
            if indices is not None and len(indices) == 1:
                terms = g.terms((1, index := min(indices)))
                step = terms.pop(self._loop.turn, 0)
                if all(g.free[k].isdisjoint(variables) for k in terms if k >= 0):
                    if not step:
                        self._pins[number] = index
                    elif abs(step) == 1 and self._time is None:
                        self._time = number, index, step

    def _indices_written(self, axis: int) -> frozenset[int] | None:
        """Along one axis; None if it may be any."""
        g = self._g

        @functools.cache
        def indices(place: int) -> frozenset[int] | None:
            if place == self.value.place or g.steps[place][0] != "where":
                return frozenset() if place == self.value.place else None
            truth, chosen, other = g.steps[place][1:]
            terms = g.terms((1, g.steps[truth][1])) if g.steps[truth][0] == "zero" else {}
            if (sign := terms.pop(axis, 0)) in (1, -1) and not any(g.axes_in(k) for k in terms if k >= 0):
                first: frozenset[int] | None = frozenset({g.sum((-sign, g.affine(terms)))})
            else:
                first = indices(chosen)
            return None if first is None or (second := indices(other)) is None else first | second

        return indices(self._following.place)

    @property
    def _fixed(self) -> dict[int, int]:
        return self._pins | ({self._time[0]: self._time[1]} if self._time else {})

    def _rest(self, indices: Sequence[int]) -> list[int]:
        return [index for k, index in enumerate(indices) if k not in self._fixed]

    def _part(self, array: Traced, fixed: dict[int, int]) -> Traced:
        shape = tuple(self._rest(array.shape))
        axes = iter(axes_of(self._g, shape))
        place = at(array, [fixed[k] if k in fixed else next(axes) for k in range(array.ndim)], may_store=False)
        return Traced(array.recorder, place, shape)

    @property
    def written(self) -> Traced:
        """What a turn leaves where it writes."""
        return self._part(self._following, self._fixed)

    def _is_pinned(self, indices: Sequence[int]) -> list[int]:
        return [self._g.make("equal", indices[k], pin) for k, pin in self._pins.items()]

    def _delay(self, indices: Sequence[int]) -> int | None:
        """How many turns ago that entry was written: 0 if it has not been, and None if that is not always the same."""
        g = self._g
        if any(g.constant(truth) == 0 for truth in self._is_pinned(indices)):
            return 0
        if self._time is None:
            return 1
        axis, written, step = self._time
        index = g.steps[indices[axis]][1] if g.steps[indices[axis]][0] == "wrapped" else indices[axis]
        if (delay := g.constant(g.sum((step, written), (-step, index)))) is not None and (
            delay > 0 or index == indices[axis]
        ):
            return max(delay, 0) if delay <= _LONGEST_DELAY else None
        is_ahead = g.limits(g.sum((step, written), (-step, indices[axis])))[1] <= 0
        return 0 if is_ahead or g.limits(self._turn_of(indices[axis]))[1] < 0 else None

    def _turn_of(self, index: int) -> int:
        assert self._time is not None
        _, written, step = self._time
        return self._g.sum((step, index), (-step, written), (1, self._loop.turn))

    def gives_up_time(self, roots: Sequence[int]) -> bool:
        """If those steps read it otherwise than a few turns back."""
        g = self._g
        steps = (g.steps[k] for k in g.below(roots, lambda k: self.variable in g.free[k]))
        uses = [step for step in steps if step[0] != "curve" and self.variable in step[1:]]
        if self._time is None or all(step[0] == "load" and self._delay(step[2:]) is not None for step in uses):
            return False
        self._time = None
        return True

    def read(self, indices: Sequence[int]) -> int | None:
        """In the body."""
        g, found = self._g, at(self._initial, indices)
        if not (delay := self._delay(indices)):
            return None if delay is None else found
        while len(self._delayed) < delay:
            fixed = dict(self._pins)
            if self._time is not None:
                axis, written, step = self._time
                before = g.sum((1, written), (-step, self._loop.turn), plus=-step * (len(self._delayed) + 1))
                fixed[axis] = g.make("wrapped", before, g.whole(self._initial.shape[axis]))
            self._delayed.append(Carried(self._loop, self._part(self._initial, fixed)))
        return self._if_pinned(indices, self._delayed[delay - 1].at(self._rest(indices)), found)

    def _if_pinned(self, indices: Sequence[int], place: int, otherwise: int) -> int:
        return functools.reduce(
            lambda inner, truth: self._g.make("where", truth, inner, otherwise), self._is_pinned(indices), place
        )

    def entries(self, written: Traced) -> list[int]:
        """`written` has been through `read`."""
        if self._time is None:
            self.read([self._pins.get(k, axis) for k, axis in enumerate(self._axes)])
            return self._delayed[0].entries(written)
        self._recorded, values = Recorded(self._loop, written), [written, *(each.value for each in self._delayed)]
        return [
            *self._recorded.entries,
            *(k for each, new in zip(self._delayed, values, strict=False) for k in each.entries(new)),
        ]

    def final(self, loop: int, turns: int) -> int:
        """After so many turns."""
        rest, initial = self._rest(self._axes), self._initial.place
        if self._time is None:
            return self._if_pinned(self._axes, self._delayed[0].final(loop)(rest), initial)
        turn = self._turn_of(self._axes[self._time[0]])
        found = within(self._loop.r, turn, turns, self._recorded.reader(loop)([turn, *rest]), initial)
        return self._if_pinned(self._axes, found, initial)
