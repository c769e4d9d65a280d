"""Running Gibbs chains, to sample and to anneal."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Call, View
from ..._backends import Device, Queue
from ..._lang import F64, I32, U8
from ..._progress import Progress
from ..._sizes import ceil_div, spans
from ..kernels.chains import Gibbs
from ..maths.layout import pack_states, unpack_states
from ..plan import Task, cpu_rows_per_job, plan_for, rows_per_job
from .launch import host_work, launch, phases_per_launch
from .state import State, allocate

_MOST_STEPS = 1000  # in a launch, whose log-weights are summed in the machine's own precision


class Base(NamedTuple):
    """Where paths start that do not start from the visible biases."""

    biases: np.ndarray  # (machines, visible + hidden), beside the parameters
    streams: np.ndarray  # (machines,): each one's number in the random stream, wherever it lies in the launch


class _Chains:
    """`count` chains for each machine, which start with every hidden unit off."""

    def __init__(self, queue: Queue, state: State, count: int, seed: int) -> None:
        self._queue = queue
        self._state = state
        self.sizes = sizes = state.sizes(rows_per_job(state.sizes(1), count, queue.target))
        blocks = ceil_div(count, sizes.batch)
        self.jobs = state.machines * blocks
        off = np.tile(pack_states(np.zeros((1, sizes.batch, sizes.hidden), bool)).ravel(), self.jobs)
        self._visible_bytes = self.jobs * sizes.bits_length(sizes.visible)
        self.args: dict[str, Any] = {"jobs": self.jobs, "blocks": blocks, "chains": count, "seed": seed}
        self.args |= {"hidden": queue.place(off), "visible": allocate(queue, self._visible_bytes, U8)}
        self.args["parameters"] = state.parameters.on(queue.device)

    def run(self, program: Gibbs, steps: int, bar: Progress) -> Iterator[None]:
        """Yields after each launch. The bar counts every step of every chain."""
        plan = plan_for(self.sizes, Task.SAMPLING, self.jobs, self._queue.target)
        at_once = max(1, min(_MOST_STEPS, phases_per_launch(self._queue, self.sizes, plan, self.jobs) // 2))
        for first, stop in spans(steps, at_once):
            args = self.args | {"first_step": first, "stop_step": stop}
            launch(self._queue, program, self.sizes, plan, args, 2 * (stop - first))
            yield
            bar.advance((stop - first) * self._state.machines * self.args["chains"])

    def ends(self) -> np.ndarray:
        """(machines, count, visible) zeros and ones, as bytes."""
        self._queue.read(packed := np.empty(self._visible_bytes, U8), self.args["visible"])
        states = unpack_states(packed, self.sizes.batch, self.sizes.visible)
        return states.reshape(self._state.machines, -1, self.sizes.visible)[:, : self.args["chains"]]


def device_for_chains(call: Call, state: State, count: int, steps: int) -> Device:
    sizes = state.sizes(cpu_rows_per_job(state.sizes(1), count))
    work = host_work(sizes, state.machines * ceil_div(count, sizes.batch), 2 * steps)
    return call.choose(work, state.nbytes, float64=state.type == F64, at_once=state.nbytes)


def sample(
    state: State,
    device: Device,
    count: int,
    steps: int,
    rows: Mapping[str, np.ndarray],
    seed: int,
    progress: bool | None,
) -> np.ndarray:
    """(machines, count, visible) zeros and ones.

    `rows` may hold "given", as int8, and "start", as float32. They have that shape, but for axes of length one.
    """
    with Progress(progress, (steps + 1) * state.machines * count, "Sampling") as bar, device._queue() as queue:
        chains = _Chains(queue, state, count, seed)
        for name, array in rows.items():
            machine, row, _ = View.of(array).broadcast((state.machines, count, state.visible)).strides
            chains.args |= {name: queue.place(array), f"{name}_machine": machine, f"{name}_row": row}
        for _ in chains.run(Gibbs(has_given="given" in rows, has_start="start" in rows), steps + 1, bar):
            queue.finish()
        states = chains.ends().astype(state.type)
    states[~state.parameters.finite()] = np.nan  # a machine that diverged draws every unit as off
    return states


def anneal(
    state: State, device: Device, count: int, steps: int, seed: int, bar: Progress, base: Base | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each machine and chain, the logarithm of an unbiased estimate of Z, and a visible state of that weight."""
    biases = np.pad(state.parts()[1], [(0, 0), (0, state.hidden)]) if base is None else base.biases
    with np.errstate(invalid="ignore"):  # a machine that diverged gives NaN
        log_weights = np.repeat(np.logaddexp(0, biases.astype(float)).sum(axis=1)[:, None], count, axis=1)
    with device._queue() as queue:
        chains = _Chains(queue, state, count, seed)
        gains = np.empty(chains.jobs * chains.sizes.batch, state.type)
        chains.args["terms"] = allocate(queue, gains.size * chains.sizes.pitch, state.type)
        chains.args |= {"log_weights": queue.allocate(gains.nbytes), "beta_step": 1 / steps}
        if base is not None:
            chains.args["base"] = queue.place(base.biases)
            chains.args["streams"] = queue.place(base.streams.astype(I32))
        for _ in chains.run(Gibbs(anneals=True, has_base=base is not None), steps, bar):
            queue.read(gains, chains.args["log_weights"])
            with np.errstate(invalid="ignore"):
                log_weights += gains.reshape(state.machines, -1)[:, :count]
        return log_weights, chains.ends()
