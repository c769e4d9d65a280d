"""The centred gradient (Montavon and Müller, 2012; Melchior, Fischer and Wiskott, 2016).

With offsets μ for the visible units and λ for the hidden, and the plain gradients G, δv and δh of the weights and the
two biases, the machine keeps its ordinary form and moves along

    G' = G - μ δhᵀ - δv λᵀ,    δv - G' λ,    δh - G'ᵀ μ.

μ is the data's mean. λ starts at a half, and before each update moves a hundredth of the way to the batch's mean.
"""

from collections.abc import Iterator

from ... import _lang as lang
from ..._lang import I32, I64, Team, Value, Var
from .operands import Matrix
from .products.base import GroupProducts, Learn

FIRST_OFFSET = 0.5
_OFFSET_RATE = 0.01


class Centring:
    """Stands in for `Learn` while the plain gradient is summed, and keeps it."""

    def __init__(self, products: GroupProducts) -> None:
        self._products = products
        self.ignores_zeros = lang.constant(False, lang.BOOL)
        self._sizes = sizes = products.sizes
        self._team = Team(min(32, products.plan.lanes))
        self._plain = products.matrix("gradient", sizes.visible + 1, products.machine)
        self._offsets = products.matrix("offsets", 1, products.machine)
        self._means = Matrix(lang.buffer("means", sizes.type), products.machine.to(I64) * sizes.visible, 1, 0)

    def move_offsets(self, probabilities: Matrix, rows: Value) -> None:
        for unit, is_real in self._products.lines(self._team, self._sizes.hidden):
            total = Var(0, self._sizes.type)
            for row in self._team.share(rows):
                total.value += probabilities[row, unit]
            mean = self._team.sum([total.value])[0] / rows.to(self._sizes.type)
            with lang.when(is_real & self._team.is_leader):
                self._offsets[0, unit] += _OFFSET_RATE * (mean - self._offsets[0, unit])

    def __call__(self, visible: Value, hidden: list[Value], sums: list[Value]) -> None:
        for unit, total in zip(hidden, sums, strict=True):
            self._plain[visible, unit] = total

    def apply(self, learn: Learn) -> None:
        """Call `learn` with the centred form of each sum that this was called with."""
        team, sizes = self._team, self._sizes
        last_row, last_column = lang.constant(sizes.visible, I32), lang.constant(sizes.hidden, I32)

        def centred(i: Value, run: list[Value]) -> list[Value]:
            plain, mean = self._plain, self._means[0, i]
            columns = zip(plain.run(i, run), plain.run(last_row, run), self._offsets.run(0, run), strict=True)
            return [g - mean * bias - plain[i, last_column] * offset for g, bias, offset in columns]

        def runs() -> Iterator[list[Value]]:
            """A GPU's lane takes four hidden units at a time, since it must wait for each load."""
            fours = 0 if lang.target().is_cpu else sizes.hidden // 4
            for j in team.share(fours) if fours else ():
                yield [4 * j + k for k in range(4)]
            for j in team.share(sizes.hidden, 4 * fours):
                yield [j]

        for i, is_real in self._products.lines(team, sizes.visible):
            shift = Var(0, sizes.type)
            with lang.when(is_real):
                for run in runs():
                    learn(i, run, gradients := centred(i, run))
                    for gradient, offset in zip(gradients, self._offsets.run(0, run), strict=True):
                        shift.value += gradient * offset
            (total,) = team.sum([shift.value])
            with lang.when(is_real & team.is_leader):
                learn(i, [last_column], [self._plain[i, last_column] - total])
        for j, is_real in self._products.lines(team, sizes.hidden):
            shift = Var(0, sizes.type)
            for i in lang.count(team.lane, sizes.visible, team.size, unroll=1 if lang.target().is_cpu else 8):
                shift.value += centred(i, [j])[0] * self._means[0, i]
            (total,) = team.sum([shift.value])
            with lang.when(is_real & team.is_leader):
                learn(last_row, [j], [self._plain[last_row, j] - total])
