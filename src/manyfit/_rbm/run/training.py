"""Cutting a fit into launches, and keeping the machine's state in step with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Call, View
from ..._arrays.checks import LARGEST_COUNT
from ..._arrays.transfer import placed
from ..._backends import Device, Queue
from ..._lang import F64, U8
from ..._planning import overridable
from ..._progress import Progress
from ..._sizes import ceil_div, spans
from ..kernels.centring import FIRST_OFFSET
from ..kernels.divergence import MEASURED_EVERY, Divergence
from ..maths.layout import Sizes, join_parameters, pack_states, pitch
from ..maths.units import first_visible_biases
from ..plan import Task, multi_launch_plan, plan_for
from .data import Summary, block_bytes, readable_by, repack, repacked_bytes, summarise
from .launch import host_work, launch, phases_per_launch
from .state import Mirrored, State, allocate

_MOST_ERRORS = 2**21
# In a launch, whose errors are summed in the machine's own precision.
most_updates: Callable[[], int] = overridable(lambda: 2**16)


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


def place_data(call: Call, data: View, state: State, settings: Settings) -> tuple[Device, View, Summary]:
    """The device for this fit, and the data on it, checked."""
    if settings.batch > (most := LARGEST_COUNT // max(state.visible + 8, 2 * pitch(state.hidden))):
        raise ValueError(f"batch_size is {settings.batch:,}; a machine of this size takes at most {most:,}.")
    phases = len(settings.rates) * ceil_div(data.shape[1], settings.batch) * settings.phases
    work, nbytes = host_work(state.sizes(settings.batch), state.machines, phases), data.distinct_bytes
    device = call.choose(work, nbytes + state.nbytes, float64=state.type == F64, at_once=nbytes + state.nbytes)
    data = placed(readable_by(device, data), device._queue())
    return device, data, summarise(data, "data", state.type, wants_means=state.is_new or settings.centered)


def count_diverged(state: State, settings: Settings, errors: np.ndarray) -> int:
    """The errors miss what the last updates did, but only steps as large as these can overflow."""
    is_finite = np.isfinite(errors).all(axis=1)
    if errors.size and settings.rates.max() * (1 + settings.decay.max()) > 1:
        is_finite &= state.parameters.finite()
    return int((~is_finite).sum())


def train(
    state: State, device: Device, data: View, summary: Summary, settings: Settings, progress: bool | None
) -> np.ndarray:
    """Returns the mean squared reconstruction errors, as (machines, epochs). `data` lie on the device."""
    (sets, rows, _), epochs, machines = data.shape, len(settings.rates), state.machines
    sizes, batches, queue = state.sizes(settings.batch), ceil_div(rows, settings.batch), device._queue()
    program = Divergence(
        summary.is_binary, settings.persistent, settings.centered, bool(settings.momentum.any()), settings.k == 1
    )
    task = Task.CENTRED if settings.centered else Task.TRAINING
    plan = plan_for(sizes, task, machines, queue.target)
    updates = phases_per_launch(queue, sizes, plan, machines) // settings.phases
    if not updates:  # even one update would keep Ctrl-C waiting
        plan = multi_launch_plan(sizes, task, machines, queue.target)
    members = max(1, plan.groups_per_job)
    updates = min(
        updates,
        repacked_bytes() // (sets * block_bytes(sizes, binary=summary.is_binary)),
        batches * (_MOST_ERRORS // (machines * members)),
        most_updates(),
    )
    # Each is some whole epochs, or a part of one.
    launches = ((e, b) for e in spans(epochs, max(1, updates // batches)) for b in spans(batches, updates or 1))
    squares = np.zeros((epochs, machines))
    with Progress(progress, epochs * batches, "Training") as bar, queue:
        kept = _prepare(state, summary, settings)
        fixed = _workspace(queue, state, sizes, summary, settings)
        first_epoch, seed = state.epochs, settings.seed if settings.shuffle else None
        for (epoch, stop_epoch), (first, stop) in launches:
            numbers = range(first_epoch + epoch, first_epoch + stop_epoch)
            count, blocks = len(numbers), len(numbers) * (stop - first)
            errors = np.zeros((count, machines, members), state.type)
            args = fixed | repack(queue, data, sizes, range(first, stop), numbers, seed, binary=summary.is_binary)
            args |= {"rows": rows, "epochs": count, "first_batch": first, "stop_batch": stop, "first_step": state.steps}
            args["rates"] = queue.place(np.ascontiguousarray(settings.rates[epoch:stop_epoch], state.type))
            args["errors"] = queue.place(errors.copy())
            args |= {name: array.to_change(device) for name, array in kept.items()}
            # Counted before the work, so that a fit after Ctrl-C replays no random number.
            state.steps += blocks * (settings.k + 1)
            state.epochs = numbers.stop
            launch(queue, program, sizes, plan, args, blocks * settings.phases)
            queue.read(errors, args["errors"])
            squares[epoch:stop_epoch] += errors.sum(axis=2, dtype=float)
            bar.advance(blocks)
    measured = np.minimum(settings.batch, rows - settings.batch * np.arange(0, batches, MEASURED_EVERY))
    return squares.T / ((measured.sum() if settings.persistent else rows) * state.visible)


def _prepare(state: State, summary: Summary, settings: Settings) -> dict[str, Mirrored]:
    """Give the machine what these settings need, and return the arrays that the kernels change, by their names."""
    if state.is_new:
        assert summary.means is not None
        weights, _, hidden_bias = state.parts()
        visible_bias = first_visible_biases(summary.means)
        state.parameters = Mirrored(join_parameters(weights, visible_bias, hidden_bias, state.type))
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


def _workspace(queue: Queue, state: State, sizes: Sizes, summary: Summary, settings: Settings) -> dict[str, Any]:
    """The arguments that all launches of a fit share."""
    machines, type = state.machines, state.type
    args: dict[str, Any] = {"jobs": machines, "blocks": 1, "k": settings.k, "seed": settings.seed}
    layers = {"visible": sizes.visible, "from_data" if settings.persistent else "hidden": sizes.hidden}
    for name, units in layers.items():
        args[name] = allocate(queue, machines * sizes.bits_length(units), U8)
    args["probabilities"] = allocate(queue, machines * 2 * sizes.batch * sizes.pitch, type)
    args["momentum"], args["decay"] = (queue.place(each.astype(type)) for each in (settings.momentum, settings.decay))
    if settings.centered:
        assert summary.means is not None
        args["means"] = queue.place(np.broadcast_to(summary.means, (machines, sizes.visible)).astype(type, order="C"))
        args["gradient"] = allocate(queue, machines * (sizes.visible + 1) * sizes.pitch, type)
    return args
