"""The products of a machine so small that one lane holds it in registers. Every index is a constant."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

from .... import _lang as lang
from ...._lang import BOOL, I32, I64, Operand, Team, Value, Var
from ...._sizes import ceil_div, round_up
from ...maths.layout import Direction, Sizes, octets
from ...plan import Plan
from ..operands import Bits, Draw, Layer, Matrix, States, as_byte, load_four
from .base import Activate, Learn, Products


def _number(index: Operand) -> int:
    return int(index.node.attr if isinstance(index, Value) else index)


def _indices(stop: int) -> list[Value]:
    return [lang.constant(index, I32) for index in range(stop)]


class _HeldLayer:
    def __init__(self, home: Bits, sizes: Sizes, units: int) -> None:
        self._home = home
        self._type = sizes.type
        places = itertools.product(range(sizes.batch), range(octets(units)))
        self._bytes = {place: Var(as_byte(home.octet(*place))) for place in places}

    def at(self, row: Operand, unit: Value) -> Value:
        return self.octet(row, _number(unit) // 8)[_number(unit) % 8].to(self._type)

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        byte = self._bytes[_number(row), _number(octet)].value
        return [(byte & (1 << bit)) != 0 for bit in range(8)]

    def put(self, row: Operand, octet: Operand, byte: Value) -> None:
        self._bytes[_number(row), _number(octet)].value = byte

    def store(self) -> None:
        for place, byte in self._bytes.items():
            self._home.put(*place, byte.value)


def _uniforms(draw: Draw, row: Value, units: int, type: lang.Type) -> list[Value]:
    return [u for quad in _indices(ceil_div(units, 4)) for u in draw.uniforms(row, quad, units, type)]


class _Supply:
    """One layer's random numbers for as many steps as the group has lanes. Steps only grow within a launch."""

    def __init__(self, sizes: Sizes, units: int) -> None:
        self._sizes, self._units, self._lanes = sizes, units, Team().size
        self._row_length = round_up(units, 4)
        self._step_length = sizes.batch * self._row_length
        self._numbers = lang.on_chip(sizes.type, self._lanes * self._step_length)
        self._stop = Var(0, I64)

    def rows(self, draw: Draw) -> list[list[Value]]:
        with lang.when(draw.step >= self._stop.value, rare=True):
            lang.barrier()
            later = replace(draw, step=draw.step + lang.lane())
            drawn = [
                u for row in _indices(self._sizes.batch) for u in _uniforms(later, row, self._units, self._sizes.type)
            ]
            for k, uniform in enumerate(drawn):
                self._numbers[lang.lane() * self._step_length + k] = uniform
            self._stop.value = draw.step + self._lanes
            lang.barrier()
        first = ((draw.step - self._stop.value).to(I32) + self._lanes) * self._step_length
        numbers = [u for k in range(0, self._step_length, 4) for u in load_four(self._numbers, first + k)]
        return [numbers[k : k + self._row_length] for k in range(0, len(numbers), self._row_length)]


class LaneProducts(Products):
    def __init__(self, sizes: Sizes, plan: Plan) -> None:
        job = lang.group() if plan.draws_ahead else lang.group() * Team().size + lang.lane()
        self._is_real = lang.lane() == 0 if plan.draws_ahead else job < lang.scalar("jobs", I32)
        self._supplies = {direction: _Supply(sizes, sizes.ends(direction)[1]) for direction in Direction}
        self._stores: dict[Matrix | Layer, Callable[[], None]] = {}
        super().__init__(sizes, plan, lang.minimum(job, lang.scalar("jobs", I32) - 1), lang.constant(0, I32))

    def matrix(self, name: str, rows: int, owner: Value, *, is_scratch: bool = False) -> Matrix:
        columns = self.sizes.hidden + 1
        home = super().matrix(name, rows, owner)
        held = Matrix(lang.private(self.sizes.type, rows * columns), 0, rows, columns)

        def copy(into: Matrix, source: Matrix) -> None:
            for place in itertools.product(range(rows), range(columns)):
                into[place] = source[place]

        if not is_scratch:
            copy(held, home)
        self._stores[held] = functools.partial(copy, home, held)
        return held

    def layer(self, name: str, units: int) -> Layer:
        held = _HeldLayer(Bits(name, self.sizes, units, self.job), self.sizes, units)
        self._stores[held] = held.store
        return held

    def keep(self, *changed: Matrix | Layer) -> None:
        lang.barrier()  # spare lanes have read the last job's
        with lang.when(self._is_real):
            for each in changed:
                self._stores[each]()

    def total(self, value: Value) -> tuple[Value, Value]:
        return value, self._is_real

    def propagate(
        self, direction: Direction, source: States, rows: Value, activate: Activate, draw: Draw | None = None
    ) -> None:
        inputs, units = self.sizes.ends(direction)

        def weight(k: int, unit: Value) -> Value:
            return self.parameters[(k, unit) if direction is Direction.UP else (unit, k)]

        ahead = self._supplies[direction].rows(draw) if draw is not None and self.plan.draws_ahead else None
        for row in _indices(self.sizes.batch):
            with lang.when(self._has(row, rows)):
                states, chances = self._row(source, row, inputs), []
                for unit in _indices(units + 1):
                    total = weight(inputs, unit)
                    for k, state in enumerate(states):
                        total = lang.mad(state, weight(k, unit), total)
                    chances.append(activate(row, unit, total))
                if draw is not None:
                    uniforms = ahead[_number(row)] if ahead else _uniforms(draw, row, units, total.type)
                    drawn = [*(u < p for u, p in zip(uniforms, chances[:-1], strict=False)), lang.constant(True, BOOL)]
                    for octet in range(octets(units)):
                        draw.into.put(row, octet, as_byte(drawn[8 * octet : 8 * octet + 8]))

    def correlate(self, data: States, model: States, probabilities: Matrix, rows: Value, learn: Learn) -> None:
        sizes, one = self.sizes, lang.constant(1, self.sizes.type)
        places = list(itertools.product(range(sizes.visible + 1), range(sizes.hidden + 1)))
        sums = {place: Var(0, sizes.type) for place in places}
        for row in _indices(sizes.batch):
            with lang.when(self._has(row, rows)):
                seen, sampled = ([*self._row(states, row, sizes.visible), one] for states in (data, model))
                for i, j in places:
                    term = seen[i] * probabilities[row, j] - sampled[i] * probabilities[row + sizes.batch, j]
                    sums[i, j].value = term if row.is_constant(0) else sums[i, j].value + term
        for (i, j), total in sums.items():
            learn(lang.constant(i, I32), [lang.constant(j, I32)], [total.value])

    def sum_rows(self, matrix: Matrix, rows: Value, columns: int, emit: Callable[[Value, Value], None]) -> None:
        for row in _indices(self.sizes.batch):
            with lang.when(self._has(row, rows) & self._is_real):
                emit(row, sum((matrix[row, column] for column in range(1, columns)), matrix[row, 0]))

    def _has(self, row: Value, rows: Value) -> Value:
        """No block is empty, and a branch would keep one phase's instructions from overlapping the next's."""
        is_present = lang.constant(True, BOOL) if row.is_constant(0) else row < rows
        return is_present & self._is_real if self.plan.writes_rows else is_present

    def _row(self, source: States, row: Value, units: int) -> list[Value]:
        states = [state for octet in range(ceil_div(units, 8)) for state in source.octet(row, octet)]
        return [state.to(self.sizes.type) for state in states[:units]]
