"""What is computed row by row with no random number: hidden probabilities, reconstructions and free energies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from ... import _lang as lang
from ..._arrays import Call, View
from ..._arrays.intake import Input, filled
from ..._backends import Device, Memory, Queue
from ..._lang import F64, I32, I64, Value
from ..._sizes import ceil_div
from ..kernels.operands import Reals
from ..kernels.products import Schedule
from ..kernels.program import Flow, Program, launch
from ..maths.layout import Direction, octets
from ..maths.units import probability, softplus
from ..plan import Task, plan_for, rows_per_job
from .data import readable_by, survey, take_rows
from .repack import STAGED_BYTES, Order, block_bytes, stage
from .state import State, allocate


class Output(Enum):
    HIDDEN = "p(h|v)"
    RECONSTRUCTION = "p(v|h), with p(h|v) for h"
    FREE_ENERGY = "-log Σₕ exp(-E(v, h))"
    LOG_LIKELIHOOD = "minus the free energy, minus log Z"


@dataclass(frozen=True)
class Map(Program):
    output: Output
    binary: bool

    def phases(self, schedule: Schedule) -> _Phases:
        return _Phases(self, schedule)

    def sequence(self, flow: Flow) -> None:
        flow.run("up")
        if self.output is not Output.HIDDEN:
            flow.run("down" if self.output is Output.RECONSTRUCTION else "add_up")


class _Phases:
    def __init__(self, program: Map, schedule: Schedule) -> None:
        self._output = program.output
        self._schedule = schedule
        self._shape = shape = schedule.shape
        self._data = schedule.data(schedule.block, binary=program.binary)
        self._first_row = (lang.scalar("first_batch", I32) + schedule.block) * shape.batch
        self._rows = lang.minimum(lang.scalar("rows", I32) - self._first_row, shape.batch)
        self._hidden = Reals("between", shape, shape.hidden, schedule.job)
        self._terms = schedule.matrix("terms", shape.batch, schedule.job, is_scratch=True)

    def start(self) -> None:
        """Nothing is used twice."""

    def finish(self) -> None:
        """All results are in memory."""

    def up(self) -> None:
        hidden = self._shape.hidden

        def activate(row: Value, unit: Value, total: Value) -> Value:
            chance = probability(total, unit, hidden)
            if self._output is Output.HIDDEN:
                self._put(row, unit, hidden, chance)
            elif self._output is Output.RECONSTRUCTION:
                with lang.when(unit < 8 * octets(hidden)):
                    self._hidden.put(row, unit, chance)
            else:  # the constant unit's input is the visible biases' share
                self._terms[row, unit] = lang.select(unit < hidden, softplus(total), total)
            return chance

        self._schedule.propagate(Direction.UP, self._data, self._rows, activate)

    def down(self) -> None:
        def activate(row: Value, unit: Value, total: Value) -> Value:
            self._put(row, unit, self._shape.visible, chance := probability(total, unit, self._shape.visible))
            return chance

        self._schedule.propagate(Direction.DOWN, self._hidden, self._rows, activate)

    def add_up(self) -> None:
        def finish(row: Value, total: Value) -> None:
            log_z = lang.buffer("log_z", total.type)[self._schedule.machine]
            self._put(row, lang.constant(0, I32), 1, -total if self._output is Output.FREE_ENERGY else total - log_z)

        self._schedule.sum_rows(self._terms, self._rows, self._shape.hidden + 1, finish)

    def _put(self, row: Value, column: Value, columns: int, value: Value) -> None:
        place = self._schedule.machine.to(I64) * lang.scalar("rows", I32) + (self._first_row + row)
        with lang.when(column < columns):
            lang.buffer("out", value.type)[place * columns + column] = value


class Rows:
    """The rows `v` of one call, checked, and the device that will work on them."""

    def __init__(self, state: State, device: Device | None, v: Any, name: str = "v") -> None:
        self._state = state
        self._call = Call(v, device)
        view, self._axes = take_rows(self._call, v, name, state, one_row=True)
        work = 2.0 * state.machines * view.shape[1] * state.visible * state.hidden
        self._device = self._call.choose(work, view.distinct_bytes, float64=state.type == F64)
        self._is_binary = survey(view, name, lang.F32).is_binary
        self._view = readable_by(self._device, view)

    def numpy(self) -> np.ndarray:
        """(sets, rows, units), not to be changed."""
        return filled(Input(self._view))

    def map(self, output: Output, log_z: np.ndarray | None = None) -> Any:
        state, program = self._state, Map(output, self._is_binary)
        parameters, count = state.parameters.on(self._device), self._view.shape[1]
        columns = {Output.HIDDEN: (state.hidden,), Output.RECONSTRUCTION: (state.visible,)}.get(output, ())
        shifts = np.zeros(state.machines, state.type) if log_z is None else log_z.astype(state.type)

        def work(queue: Queue, inputs: Sequence[View], outputs: Mapping[str, Memory]) -> None:
            view = inputs[0].broadcast((1,) * (3 - len(inputs[0].shape)) + inputs[0].shape)
            _run(queue, state, program, view, {"parameters": parameters, "log_z": queue.place(shifts), **outputs})

        outputs = {"out": (self._axes + columns, state.type)}
        if self._axes == (count,) and state.size is None:  # host rows stream through a GPU
            return self._call.deliver(self._call.compute([self._view[0,]], outputs, work, (count,)))["out"]
        return self._call.deliver(self._call.compute([self._view], outputs, work))["out"]


def _run(queue: Queue, state: State, program: Map, view: View, args: dict[str, Any]) -> None:
    sets, rows, _ = view.shape
    shape = state.shape(rows_per_job(state.shape(1), rows, queue.target))
    batches, between = ceil_div(rows, shape.batch), shape.batch * shape.pitch
    each = sets * block_bytes(shape, binary=program.binary) + state.machines * between * state.type.itemsize
    at_once = min(batches, max(1, 2 * STAGED_BYTES // each))
    plan = plan_for(shape, Task.MAPPING, state.machines * at_once, queue.target)
    args["between"] = args["terms"] = allocate(queue, state.machines * at_once * between, state.type)  # one is used
    for first in range(0, batches, at_once):
        order = Order(first, min(first + at_once, batches))
        args |= stage(queue, view, shape, order, binary=program.binary)
        args |= {"rows": rows, "first_batch": first, "blocks": order.blocks, "jobs": state.machines * order.blocks}
        launch(queue, program, shape, plan, args, 2)
        queue.finish()  # the queue may be the caller's, which a later fit does not wait for
