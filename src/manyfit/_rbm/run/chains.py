"""Gibbs chains with fixed weights: sampling, and annealed importance sampling.

Annealing (Neal, 2001; Salakhutdinov and Murray, 2008) goes through machines whose weights and hidden biases are scaled
by β = t/T. At β = 0 only the visible biases are left, so Z₀ is known. Step t draws v at β = t/T, adds
log p*(v) at (t + 1)/T minus log p*(v) at t/T to its chain's log-weight, and draws h at (t + 1)/T.
The weights' mean is an unbiased estimate of Z/Z₀. With a `base`, β scales all the parameters, and the base's
biases are what is left at β = 0.

Random numbers: step t of the stream draws v and then h, and chain c is row c.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays import Call
from ..._backends import Device, Queue
from ..._lang import F64, I8, I32, I64, U8, Value
from ..._progress import Progress
from ..._sizes import ceil_div
from ..kernels.operands import Draw
from ..kernels.products import Layer, Schedule
from ..kernels.program import Flow, Program, launch
from ..maths.layout import UNKNOWN, Direction, pack_states, unpack_states
from ..maths.streams import Purpose
from ..maths.units import probability, softplus
from ..plan import Task, cpu_rows_per_job, plan_for, rows_per_job
from .cost import host_work, phases_per_launch
from .state import State, allocate

_MOST_STEPS = 1000  # in a launch, whose log-weights are summed in the machine's own precision
_PURPOSES = (
    (Purpose.SAMPLE_VISIBLE, Purpose.SAMPLE_HIDDEN),
    (Purpose.ANNEAL_VISIBLE, Purpose.ANNEAL_HIDDEN),
    (Purpose.MODE_VISIBLE, Purpose.MODE_HIDDEN),
)


class Annealed(NamedTuple):
    log_weights: np.ndarray  # (machines, chains): logarithms of unbiased estimates of Z
    ends: np.ndarray  # (machines, chains, visible): with those weights, samples of the machine


class Base(NamedTuple):
    """Where paths start that do not start from the visible biases."""

    biases: np.ndarray  # (machines, visible + hidden), beside the parameters
    streams: np.ndarray  # (machines,): each one's number in the random stream, wherever it lies in the launch


@dataclass(frozen=True)
class Gibbs(Program):
    """A launch takes the steps from `first_step` to `stop_step`, from the hidden states in `hidden`."""

    anneals: bool = False
    has_base: bool = False
    has_given: bool = False

    def phases(self, schedule: Schedule) -> _Phases:
        return _Phases(self, schedule)

    def sequence(self, flow: Flow) -> None:
        for step in flow.loop(flow.number("first_step"), flow.number("stop_step")):
            flow.run("down", step=step)
            flow.run("up", step=step)
        if self.anneals:
            flow.meet()
            flow.run("add_up")


class _Phases:
    def __init__(self, program: Gibbs, schedule: Schedule) -> None:
        self._program = program
        self._schedule = schedule
        self._shape = shape = schedule.shape
        self._visible, self._hidden = schedule.layer("visible", shape.visible), schedule.layer("hidden", shape.hidden)
        self._first_row = schedule.block * shape.batch
        self._rows = lang.minimum(lang.scalar("chains", I32) - self._first_row, shape.batch)
        self._terms = schedule.matrix("terms", shape.batch, schedule.job, is_scratch=True)

    def start(self) -> None:
        self._schedule.refresh()

    def finish(self) -> None:
        self._schedule.keep(self._visible, self._hidden)

    def down(self, step: Value) -> None:
        schedule, visible = self._schedule, self._shape.visible

        def activate(row: Value, unit: Value, total: Value) -> Value:
            inside = lang.minimum(unit, visible - 1)
            if self._program.has_base:
                total = self._base(inside) + self._beta(step) * total
            elif self._program.anneals:
                bias = schedule.parameters[inside, self._shape.hidden]
                total = bias + self._beta(step) * (total - bias)
            chance = probability(total, unit, visible)
            if self._program.has_given:
                start = schedule.machine * lang.scalar("given_machine_stride", I64)
                start += (self._first_row + row) * lang.scalar("given_row_stride", I64)
                known = lang.buffer("given", I8)[start + inside].to(I32)
                chance = lang.select((known == UNKNOWN) | (unit >= visible), chance, known.to(total.type))
            return chance

        schedule.propagate(Direction.DOWN, self._hidden, self._rows, activate, self._draw(self._visible, step))

    def up(self, step: Value) -> None:
        visible, hidden = self._shape.visible, self._shape.hidden

        def activate(row: Value, unit: Value, total: Value) -> Value:
            if self._program.anneals:
                before, total = total * self._beta(step), total * self._beta(step + 1)
                linear = total - before  # the constant unit's input is the visible biases' share
                if self._program.has_base:
                    bias = self._base(visible + lang.minimum(unit, hidden - 1))
                    before, total = bias + before, bias + total
                gain = softplus(total) - softplus(before)
                so_far = lang.select(step == lang.scalar("first_step", I32), 0, self._terms[row, unit])
                self._terms[row, unit] = so_far + (
                    lang.select(unit < hidden, gain, linear) if self._program.has_base else gain
                )
            return probability(total, unit, hidden)

        self._schedule.propagate(Direction.UP, self._visible, self._rows, activate, self._draw(self._hidden, step))

    def add_up(self) -> None:
        def store(row: Value, total: Value) -> None:
            lang.buffer("log_weights", total.type)[self._schedule.job.to(I64) * self._shape.batch + row] = total

        self._schedule.sum_rows(self._terms, self._rows, self._shape.hidden + self._program.has_base, store)

    def _base(self, unit: Value) -> Value:
        start = self._schedule.machine.to(I64) * (self._shape.visible + self._shape.hidden)
        return lang.buffer("base", self._shape.type)[start + unit]

    def _beta(self, step: Value) -> Value:
        return step.to(self._shape.type) * lang.scalar("beta_step", self._shape.type)

    def _draw(self, into: Layer, step: Value) -> Draw:
        purpose = _PURPOSES[self._program.anneals + self._program.has_base][into is self._hidden]
        machine = self._schedule.machine
        return Draw(
            into,
            purpose,
            lang.buffer("streams", I32)[machine] if self._program.has_base else machine,
            step,
            self._first_row,
        )


class _Chains:
    """`count` chains for each machine, which start with every hidden unit off."""

    def __init__(self, queue: Queue, state: State, count: int, seed: int) -> None:
        self._queue = queue
        self._state = state
        self.shape = shape = state.shape(rows_per_job(state.shape(1), count, queue.target))
        blocks = ceil_div(count, shape.batch)
        self.jobs = state.machines * blocks
        off = np.tile(pack_states(np.zeros((1, shape.batch, shape.hidden), bool)).ravel(), self.jobs)
        self._visible_bytes = self.jobs * shape.bits_length(shape.visible)
        self.args: dict[str, Any] = {"jobs": self.jobs, "blocks": blocks, "chains": count, "seed": seed}
        self.args |= {"hidden": queue.place(off), "visible": allocate(queue, self._visible_bytes, U8)}
        self.args["parameters"] = state.parameters.on(queue.device)

    def run(self, program: Gibbs, steps: int, bar: Progress) -> Iterator[None]:
        """Yields after each launch. The bar counts every step of every chain."""
        plan = plan_for(self.shape, Task.SAMPLING, self.jobs, self._queue.target)
        at_once = max(1, min(_MOST_STEPS, phases_per_launch(self._queue, self.shape, plan, self.jobs) // 2))
        for first in range(0, steps, at_once):
            stop = min(first + at_once, steps)
            args = self.args | {"first_step": first, "stop_step": stop}
            launch(self._queue, program, self.shape, plan, args, 2 * (stop - first))
            yield
            bar.advance((stop - first) * self._state.machines * self.args["chains"])

    def ends(self) -> np.ndarray:
        """(machines, count, visible) zeros and ones, as bytes."""
        self._queue.read(packed := np.empty(self._visible_bytes, U8), self.args["visible"])
        states = unpack_states(packed, self.shape.batch, self.shape.visible)
        return states.reshape(self._state.machines, -1, self.shape.visible)[:, : self.args["chains"]]


def device_for_chains(call: Call, state: State, count: int, steps: int) -> Device:
    shape = state.shape(cpu_rows_per_job(state.shape(1), count))
    work = host_work(shape, state.machines * ceil_div(count, shape.batch), 2 * steps)
    return call.choose(work, state.nbytes, float64=state.type == F64, at_once=state.nbytes)


def sample(
    state: State, device: Device, count: int, steps: int, given: np.ndarray | None, seed: int, progress: bool | None
) -> np.ndarray:
    """(machines, count, visible) zeros and ones. `given` is int8 of that shape, but for axes of length one."""
    with Progress(progress, (steps + 1) * state.machines * count, "Sampling") as bar, device._queue() as queue:
        chains = _Chains(queue, state, count, seed)
        if given is not None:
            strides = np.broadcast_to(given, (state.machines, count, state.visible)).strides
            chains.args |= {
                "given": queue.place(given),
                "given_machine_stride": strides[0],
                "given_row_stride": strides[1],
            }
        for _ in chains.run(Gibbs(has_given=given is not None), steps + 1, bar):
            queue.finish()
        states = chains.ends().astype(state.type)
    states[~state.parameters.finite()] = np.nan  # a machine that diverged draws every unit as off
    return states


def anneal(
    state: State, device: Device, count: int, steps: int, seed: int, bar: Progress, base: Base | None = None
) -> Annealed:
    biases = np.pad(state.parts()[1], [(0, 0), (0, state.hidden)]) if base is None else base.biases
    with np.errstate(invalid="ignore"):  # a machine that diverged gives NaN
        log_weights = np.repeat(np.logaddexp(0, biases.astype(float)).sum(axis=1)[:, None], count, axis=1)
    with device._queue() as queue:
        chains = _Chains(queue, state, count, seed)
        gains = np.empty(chains.jobs * chains.shape.batch, state.type)
        chains.args["terms"] = allocate(queue, gains.size * chains.shape.pitch, state.type)
        chains.args |= {"log_weights": queue.allocate(gains.nbytes), "beta_step": 1 / steps}
        if base is not None:
            chains.args["base"] = queue.place(base.biases)
            chains.args["streams"] = queue.place(base.streams.astype(I32))
        for _ in chains.run(Gibbs(anneals=True, has_base=base is not None), steps, bar):
            queue.read(gains, chains.args["log_weights"])
            with np.errstate(invalid="ignore"):
                log_weights += gains.reshape(state.machines, -1)[:, :count]
        return Annealed(log_weights, chains.ends())
