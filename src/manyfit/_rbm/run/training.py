"""Cutting a fit into launches, and keeping the machine's state in step with them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Call, View
from ..._arrays.checks import LARGEST_COUNT
from ..._arrays.transfer import upload
from ..._backends import Device, Queue
from ..._lang import F64, U8
from ..._progress import Progress
from ..._sizes import ceil_div
from ..kernels.centring import FIRST_OFFSET
from ..kernels.divergence import MEASURED_EVERY, Divergence
from ..kernels.program import launch
from ..maths.layout import Shape, join_parameters, pack_states, pitch
from ..plan import Task, plan_for, stepped_plan
from .cost import host_work, phases_per_launch
from .data import Survey, readable_by, survey
from .repack import STAGED_BYTES, Order, block_bytes, stage
from .state import Mirrored, State, allocate

_MOST_UPDATES = 2**16  # in a launch, whose errors are summed in the machine's own precision
_MOST_ERRORS = 2**21
_SMALLEST_MEAN = 0.001


@dataclass(frozen=True)
class Settings:
    """A fit's checked arguments."""

    batch: int
    k: int
    rates: np.ndarray  # (epochs, machines)
    momentum: np.ndarray
    decay: np.ndarray
    persistent: bool
    centered: bool
    shuffle: bool
    seed: int

    @property
    def phases(self) -> int:
        """Of an update, with its gradient counted twice."""
        return 2 * self.k + 3


def placed(call: Call, data: View, state: State, settings: Settings) -> tuple[Device, View, Survey]:
    """The device for this fit, and the data on it, checked."""
    if settings.batch > (most := LARGEST_COUNT // max(state.visible + 8, 2 * pitch(state.hidden))):
        raise ValueError(f"batch_size is {settings.batch:,}; a machine of this size takes at most {most:,}.")
    phases = len(settings.rates) * ceil_div(data.shape[1], settings.batch) * settings.phases
    work, nbytes = host_work(state.shape(settings.batch), state.machines, phases), data.distinct_bytes
    device = call.choose(work, nbytes + state.nbytes, float64=state.type == F64, at_once=nbytes + state.nbytes)
    data = readable_by(device, data)
    if data.queue is None and not device._target.is_cpu:
        data = upload(data, device._queue())
    return device, data, survey(data, "data", state.type, wants_means=state.is_new or settings.centered)


def count_diverged(state: State, settings: Settings, errors: np.ndarray) -> int:
    """The errors miss what the last updates did, but only steps as large as these can overflow."""
    is_finite = np.isfinite(errors).all(axis=1)
    if errors.size and settings.rates.max() * (1 + settings.decay.max()) > 1:
        is_finite &= state.parameters.finite()
    return int((~is_finite).sum())


def train(
    state: State, device: Device, data: View, survey: Survey, settings: Settings, progress: bool | None
) -> np.ndarray:
    """Returns the mean squared reconstruction errors, as (machines, epochs). `data` lie on the device."""
    (sets, rows, _), epochs, machines = data.shape, len(settings.rates), state.machines
    shape, batches, queue = state.shape(settings.batch), ceil_div(rows, settings.batch), device._queue()
    program = Divergence(
        survey.is_binary, settings.persistent, settings.centered, bool(settings.momentum.any()), settings.k == 1
    )
    task = Task.CENTRED if settings.centered else Task.TRAINING
    plan = plan_for(shape, task, machines, queue.target)
    updates = phases_per_launch(queue, shape, plan, machines) // settings.phases
    if not updates:  # even one update would keep Ctrl-C waiting
        plan = stepped_plan(shape, task, machines, queue.target)
    members = max(1, plan.crew)
    updates = min(
        updates,
        STAGED_BYTES // (sets * block_bytes(shape, binary=survey.is_binary)),
        batches * (_MOST_ERRORS // (machines * members)),
        _MOST_UPDATES,
    )
    squares = np.zeros((epochs, machines))
    with Progress(progress, epochs * batches, "Training") as bar, queue:
        kept = _prepare(state, survey, settings)
        fixed = _workspace(queue, state, shape, survey, settings)
        first_epoch = state.epochs
        for epoch, first, stop, count in _launches(epochs, batches, max(1, updates)):
            order = Order(first, stop, count, first_epoch + epoch, settings.seed if settings.shuffle else None)
            errors = np.zeros((count, machines, members), state.type)
            args = fixed | stage(queue, data, shape, order, binary=survey.is_binary)
            args |= {"rows": rows, "epochs": count, "first_batch": first, "stop_batch": stop, "first_step": state.steps}
            args["rates"] = queue.place(np.ascontiguousarray(settings.rates[epoch : epoch + count], state.type))
            args["errors"] = queue.place(errors.copy())
            args |= {name: array.to_change(device) for name, array in kept.items()}
            # Counted before the work, so that a fit after Ctrl-C replays no random number.
            state.steps += order.blocks * (settings.k + 1)
            state.epochs = order.first_epoch + count
            launch(queue, program, shape, plan, args, order.blocks * settings.phases)
            queue.read(errors, args["errors"])
            squares[epoch : epoch + count] += errors.sum(axis=2, dtype=float)
            bar.advance(order.blocks)
    measured = np.minimum(settings.batch, rows - settings.batch * np.arange(0, batches, MEASURED_EVERY))
    return squares.T / ((measured.sum() if settings.persistent else rows) * state.visible)


def _launches(epochs: int, batches: int, updates: int) -> Iterator[tuple[int, int, int, int]]:
    """Whole epochs or a part of one: the first epoch, the first batch, the batch to stop at, and how many epochs."""
    at_once = max(1, updates // batches)
    for epoch in range(0, epochs, at_once):
        for first in range(0, batches, updates):
            yield epoch, first, min(first + updates, batches), min(at_once, epochs - epoch)


def _prepare(state: State, survey: Survey, settings: Settings) -> dict[str, Mirrored]:
    """Give the machine what these settings need, and return the arrays that the kernels change, by their names."""
    if state.is_new:
        assert survey.means is not None
        weights, _, hidden_bias = state.parts()
        means = np.clip(survey.means, _SMALLEST_MEAN, 1 - _SMALLEST_MEAN)
        state.parameters = Mirrored(join_parameters(weights, np.log(means / (1 - means)), hidden_bias, state.type))
        state.is_new = False
    kept = {"parameters": state.parameters}
    if settings.momentum.any():
        kept["velocity"] = state.velocity or Mirrored(np.zeros(state.parameters.shape, state.type))
    state.velocity = kept.get("velocity")
    if settings.persistent:
        if state.chains is None or state.chains.shape[2] != settings.batch:
            old = state.chain_states()
            old = np.zeros((state.machines, 1, state.hidden), bool) if old is None else old
            state.chains = Mirrored(pack_states(old[:, np.arange(settings.batch) % old.shape[1]]))
        kept["hidden"] = state.chains
    if settings.centered:
        if state.offsets is None:
            state.set_offsets(FIRST_OFFSET)
        assert state.offsets is not None
        kept["offsets"] = state.offsets
    return kept


def _workspace(queue: Queue, state: State, shape: Shape, survey: Survey, settings: Settings) -> dict[str, Any]:
    """The arguments that all launches of a fit share."""
    machines, type = state.machines, state.type
    args: dict[str, Any] = {"jobs": machines, "blocks": 1, "k": settings.k, "seed": settings.seed}
    layers = {"visible": shape.visible, "from_data" if settings.persistent else "hidden": shape.hidden}
    for name, units in layers.items():
        args[name] = allocate(queue, machines * shape.bits_length(units), U8)
    args["probabilities"] = allocate(queue, machines * 2 * shape.batch * shape.pitch, type)
    args["momentum"], args["decay"] = (queue.place(each.astype(type)) for each in (settings.momentum, settings.decay))
    if settings.centered:
        assert survey.means is not None
        args["means"] = queue.place(np.broadcast_to(survey.means, (machines, shape.visible)).astype(type, order="C"))
        args["gradient"] = allocate(queue, machines * (shape.visible + 1) * shape.pitch, type)
    return args
