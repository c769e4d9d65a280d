"""The centred gradient (Montavon and Müller, 2012; Melchior, Fischer and Wiskott, 2016).

With offsets μ for the visible units and λ for the hidden, and the plain gradients G, δv and δh of the weights and the
two biases, the machine keeps its ordinary form and moves along

    G' = G - μ δhᵀ - δv λᵀ,    δv - G' λ,    δh - G'ᵀ μ.

μ is the data's mean. λ starts at a half, and before each update moves a hundredth of the way to the batch's mean.
"""

from __future__ import annotations

from collections.abc import Iterator

from ... import _lang as lang
from ..._lang import I32, I64, Team, Value, Var
from .operands import Matrix
from .products import CrewSchedule, Learn

FIRST_OFFSET = 0.5
_OFFSET_RATE = 0.01


class Centring:
    """Stands in for `Learn` while the plain gradient is summed, and keeps it."""

    def __init__(self, schedule: CrewSchedule) -> None:
        self._schedule = schedule
        self.ignores_zeros = lang.constant(False, lang.BOOL)
        self._shape = shape = schedule.shape
        self._team = Team(min(32, schedule.plan.lanes))
        self._plain = schedule.matrix("gradient", shape.visible + 1, schedule.machine)
        self._offsets = schedule.matrix("offsets", 1, schedule.machine)
        self._means = Matrix(lang.buffer("means", shape.type), schedule.machine.to(I64) * shape.visible, 1, 0)

    def move_offsets(self, probabilities: Matrix, rows: Value) -> None:
        for unit, is_real in self._schedule.lines(self._team, self._shape.hidden):
            total = Var(0, self._shape.type)
            for row in self._team.share(rows):
                total.value += probabilities[row, unit]
            mean = self._team.sum([total.value])[0] / rows.to(self._shape.type)
            with lang.when(is_real & self._team.is_leader):
                self._offsets[0, unit] += _OFFSET_RATE * (mean - self._offsets[0, unit])

    def __call__(self, visible: Value, hidden: list[Value], sums: list[Value]) -> None:
        for unit, total in zip(hidden, sums, strict=True):
            self._plain[visible, unit] = total

    def apply(self, learn: Learn) -> None:
        """Call `learn` with the centred form of each sum that this was called with."""
        team, shape = self._team, self._shape
        last_row, last_column = lang.constant(shape.visible, I32), lang.constant(shape.hidden, I32)

        def centred(i: Value, run: list[Value]) -> list[Value]:
            plain, mean = self._plain, self._means[0, i]
            columns = zip(plain.run(i, run), plain.run(last_row, run), self._offsets.run(0, run), strict=True)
            return [g - mean * bias - plain[i, last_column] * offset for g, bias, offset in columns]

        def runs() -> Iterator[list[Value]]:
            """A GPU's lane takes four hidden units at a time, since it must wait for each load."""
            fours = 0 if lang.target().is_cpu else shape.hidden // 4
            for j in team.share(fours) if fours else ():
                yield [4 * j + k for k in range(4)]
            for j in team.share(shape.hidden, 4 * fours):
                yield [j]

        for i, is_real in self._schedule.lines(team, shape.visible):
            shift = Var(0, shape.type)
            with lang.when(is_real):
                for run in runs():
                    learn(i, run, gradients := centred(i, run))
                    for gradient, offset in zip(gradients, self._offsets.run(0, run), strict=True):
                        shift.value += gradient * offset
            (total,) = team.sum([shift.value])
            with lang.when(is_real & team.is_leader):
                learn(i, [last_column], [self._plain[i, last_column] - total])
        for j, is_real in self._schedule.lines(team, shape.hidden):
            shift = Var(0, shape.type)
            for i in lang.count(team.lane, shape.visible, team.size, unroll=1 if lang.target().is_cpu else 8):
                shift.value += centred(i, [j])[0] * self._means[0, i]
            (total,) = team.sum([shift.value])
            with lang.when(is_real & team.is_leader):
                learn(last_row, [j], [self._plain[last_row, j] - total])
