"""Taking rows through a machine, as many at a time as can be repacked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import _lang as lang
from ..._arrays import Call, View
from ..._arrays.intake import Input, filled
from ..._backends import Memory, Queue
from ..._lang import F64
from ..._sizes import ceil_div, spans
from ..kernels.mapping import Map, Output
from ..plan import Task, plan_for, rows_per_job
from .data import block_bytes, readable_by, repack, repacked_bytes, summarise
from .launch import launch
from .state import State, allocate


class Rows:
    """Rows as (sets, rows, units), and the device that will work on them. A number for each has the shape `axes`."""

    def __init__(self, state: State, call: Call, view: View, axes: tuple[int, ...], name: str) -> None:
        self._state, self._call, self._axes = state, call, axes
        work = 2.0 * state.machines * view.shape[1] * state.visible * state.hidden
        self._device = self._call.choose(work, view.distinct_bytes, float64=state.type == F64)
        self._is_binary = summarise(view, name, lang.F32).is_binary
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
    sizes = state.sizes(rows_per_job(state.sizes(1), rows, queue.target))
    batches, between = ceil_div(rows, sizes.batch), sizes.batch * sizes.pitch
    each = sets * block_bytes(sizes, binary=program.binary) + state.machines * between * state.type.itemsize
    at_once = min(batches, max(1, 2 * repacked_bytes() // each))
    plan = plan_for(sizes, Task.MAPPING, state.machines * at_once, queue.target)
    args["between"] = args["terms"] = allocate(queue, state.machines * at_once * between, state.type)  # one is used
    for first, stop in spans(batches, at_once):
        args |= repack(queue, view, sizes, range(first, stop), range(1), None, binary=program.binary)
        args |= {"rows": rows, "first_batch": first, "blocks": stop - first, "jobs": state.machines * (stop - first)}
        launch(queue, program, sizes, plan, args, 2)
        queue.finish()  # the queue may be the caller's, which a later fit does not wait for
