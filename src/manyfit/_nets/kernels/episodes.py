"""Whole episodes: each lane plays one, with its state in registers."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import I32, I64, Operand, Value, Var, scalar, select, when
from ..._lang.sums import KahanSum
from ..._sizes import round_up
from ..maths.architecture import QUAD, Architecture, Layer
from ..maths.dynamics import Dynamics
from ..maths.neurons import Neurons
from ..plan.episodes import EpisodePlan
from .operands import Region, Source, Table, chosen_net


class Episodes(NamedTuple):
    architecture: Architecture
    dynamics: Dynamics
    source: Source  # of the first states
    records: bool


class _Net:
    """Row `k` of a layer's matrix has the weights of input `k`, and the row after those the biases."""

    def __init__(self, architecture: Architecture, plan: EpisodePlan, net: Value) -> None:
        self._architecture, self._neurons = architecture, Neurons(architecture, net, has_quick_tanh=True)
        self._weights = Region.row("weights", architecture.type, net, architecture.cells)
        self._copy = self._copied() if plan.weights == "private" else None
        self._held, self._units_at_once = self._matrices() if plan.weights == "registers" else None, plan.units

    def _matrices(self) -> list[list[list[Value]]]:
        layers = self._architecture.layers
        return [[self._row(layer, k, 0, layer.outputs) for k in range(layer.inputs + 1)] for layer in layers]

    def _start(self, layer: Layer, k: Operand) -> Operand:
        return layer.bias if isinstance(k, int) and k == layer.inputs else k * layer.width + layer.start

    def _copied(self) -> lang.Array:
        """Without the padding, so that a CPU's lanes find their own nets' weights side by side."""
        copy = lang.private(self._architecture.type, self._architecture.parameters)
        for layer in self._architecture.layers:
            for k in lang.count(0, layer.inputs + 1):
                row = self._weights + select(k == layer.inputs, layer.bias, k * layer.width + layer.start)
                for unit in lang.count(0, layer.outputs):
                    copy[k * layer.outputs + unit + layer.public_start] = row[unit]
        return copy

    def _row(self, layer: Layer, k: Operand, first: Operand, count: int) -> list[Value]:
        if self._copy is not None:
            return [self._copy[k * layer.outputs + first + (layer.public_start + unit)] for unit in range(count)]
        return (self._weights + first).run(self._start(layer, k), round_up(count, QUAD))[:count]

    def action(self, inputs: list[Value]) -> list[Value]:
        sums = self._looped(inputs) if self._held is None else self._written_out(self._held, inputs)
        zero = lang.constant(0, self._architecture.type)
        scored = self._neurons.outputs("squared", lambda: range(len(sums)), sums.__getitem__, lambda _: zero)
        return [each.output for _, each in scored]

    def _output(self, layer: Layer, unit: Operand, total: Value) -> Value:
        is_last = layer is self._architecture.layers[-1]
        return total if is_last else self._neurons.hidden(layer, unit, total, may_be_padding=False).output

    def _written_out(self, matrices: list[list[list[Value]]], signals: list[Value]) -> list[Value]:
        for layer, (*rows, sums) in zip(self._architecture.layers, matrices, strict=True):
            for signal, row in zip(signals, rows, strict=True):
                sums = [lang.mad(signal, weight, total) for weight, total in zip(row, sums, strict=True)]
            signals = [self._output(layer, unit, total) for unit, total in enumerate(sums)]
        return signals

    def _looped(self, inputs: list[Value]) -> list[Value]:
        sizes = self._architecture.sizes
        signals = [lang.private(self._architecture.type, size) for size in sizes]
        for k, value in enumerate(inputs):
            signals[0][k] = value
        for layer, before, after in zip(self._architecture.layers, signals, signals[1:], strict=False):
            for first, count in _blocks(layer.outputs, self._units_at_once):
                sums = [Var(bias) for bias in self._row(layer, layer.inputs, first, count)]
                for row in lang.count(0, layer.inputs, unroll=4):
                    signal = before[row]
                    for total, weight in zip(sums, self._row(layer, row, first, count), strict=True):
                        total.value = lang.mad(signal, weight, total.value)
                for unit, total in enumerate(sums):
                    after[first + unit] = self._output(layer, first + unit, total.value)
        return [signals[-1][unit] for unit in range(sizes[-1])]


def _blocks(units: int, size: int) -> Iterator[tuple[Operand, int]]:
    whole = units - units % size
    for first in lang.count(0, whole, size) if whole else ():
        yield first, size
    if whole < units:
        yield whole, units - whole


def _own_episode(plan: EpisodePlan) -> tuple[Value, Value, Value]:
    """Its net's position in the call, its number, and whether it exists. Spare lanes repeat the last."""
    group, episodes = lang.group().to(I64) + scalar("first_group", I64), scalar("episodes", I64)
    if plan.shares_net:
        tiles = (episodes + (plan.lanes - 1)) // plan.lanes
        wanted = group % tiles * plan.lanes + lang.lane()
        return group // tiles, lang.minimum(wanted, episodes - 1), wanted < episodes
    wanted, total = group * plan.lanes + lang.lane(), episodes * scalar("nets", I64)
    return lang.minimum(wanted, total - 1) // episodes, lang.minimum(wanted, total - 1) % episodes, wanted < total


def play(spec: Episodes, plan: EpisodePlan) -> None:
    """Steps `begin` to `end`. Between launches, `carried` has the state, whether it goes on, and `total.lost`."""
    lang.limit_registers(plan.registers)
    type, (step, observe), size = spec.architecture.type, spec.dynamics, spec.dynamics.size
    position, episode, is_real = _own_episode(plan)
    net, number = (
        _Net(spec.architecture, plan, chosen_net(position.to(I32))),
        position * scalar("episodes", I64) + episode,
    )
    begin, end, steps = (scalar(name, I32) for name in ("begin", "end", "steps"))
    returns, total, goes_on = lang.buffer("returns", type), KahanSum(type), Var(is_real.to(I32))
    carried = Region.row("carried", type, lang.group(), (size + 2) * plan.lanes) + lang.lane()
    state = [Var(value) for value in Table("state", spec.source, type, position).columns(episode, 0, size)]

    def record(time: Operand, values: Sequence[Operand]) -> None:
        row = Region.row("states", type, number * (steps.to(I64) + 1) + time, size)
        for k, value in enumerate(values if spec.records else ()):
            row[k] = value

    with when(is_real & (begin == 0)):
        record(0, [each.value for each in state])
    with when(is_real & (begin > 0)):
        for k, each in enumerate(state):
            each.value = carried[k * plan.lanes]
        goes_on.value = carried[size * plan.lanes].to(I32)
        total.resume(returns[number], carried[(size + 1) * plan.lanes])
    time = Var(begin)
    with lang.loop() as go_on_if:
        go_on_if((goes_on.value != 0) & (time.value < end))
        now = [each.value for each in state]
        action = net.action(now if observe is None else observe.values("observe", type, now))
        *after, reward, done = step.values("step", type, [*now, *action])
        is_lost = functools.reduce(operator.or_, map(lang.is_nan, after)) & (done == 0)
        reward = select(is_lost, math.nan, reward)
        total.add(reward)
        goes_on.value = ((done == 0) & ~lang.is_nan(reward)).to(I32)
        for each, value in zip(state, after, strict=True):
            each.value = value
        time.value += 1
        record(time.value, after)
    with when(is_real):
        returns[number] = total.value
        for later in lang.count(time.value, end) if spec.records else ():
            record(later + 1, [math.nan] * size)
        with when(end < steps):
            for k, value in enumerate([*(each.value for each in state), goes_on.value.to(type), total.lost]):
                carried[k * plan.lanes] = value
