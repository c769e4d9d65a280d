"""Everything that a machine is, and its form in a file."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from ..._arrays.checks import checked_count, checked_type
from ..._backends import Device, Memory, Queue
from ..._lang import Type
from ..._store import Stored
from ..maths import layout
from ..maths.layout import Sizes, join_parameters, pitch, split_parameters

KIND = "rbm"
_PARTS = "weights", "visible_bias", "hidden_bias"
_FIRST_WEIGHT = 0.01  # the standard deviation that Hinton's "Practical Guide" advises
_DRAWN_AT_ONCE = 2**20  # in float64, beside the machine


def allocate(queue: Queue, length: int, type: Type) -> Memory:
    """Room for `length` numbers, with the slack that the CPU's products need."""
    return queue.allocate((length + layout.SLACK) * type.itemsize)


class Mirrored:
    """An array that stays on the device that last changed it, and is copied to other places when they ask."""

    def __init__(self, array: np.ndarray) -> None:
        self.shape = array.shape
        self._type = array.dtype
        self._host: np.ndarray | None = np.ascontiguousarray(array)
        self._copies: dict[Device, Memory] = {}
        self._finite: np.ndarray | None = None

    def numpy(self) -> np.ndarray:
        """Not to be changed."""
        if self._host is None:
            device, memory = next(iter(self._copies.items()))
            with device._queue() as queue:
                queue.read(array := np.empty(self.shape, self._type), memory)
            self._host = array
        return self._host

    def finite(self) -> np.ndarray:
        """For each machine, whether all its numbers are."""
        if self._finite is None:
            self._finite = np.isfinite(self.numpy()).reshape(self.shape[0], -1).all(axis=1)
        return self._finite

    def on(self, device: Device) -> Memory:
        """Ready for any of the device's queues to read."""
        if device not in self._copies:
            array = self.numpy()
            with device._queue() as queue:
                queue.write(memory := allocate(queue, array.size, self._type), array)
                queue.finish()
            self._copies[device] = memory
        return self._copies[device]

    def to_change(self, device: Device) -> Memory:
        """Call it before each launch on the device's own queue that writes the array."""
        memory = self.on(device)
        self._host, self._finite, self._copies = None, None, {device: memory}
        return memory


@dataclass
class State:
    """Arrays have a leading axis of machines even where `size` is None."""

    visible: int
    hidden: int
    size: int | None
    type: Type
    parameters: Mirrored
    is_new: bool = False  # its visible biases wait for the first data
    epochs: int = 0
    steps: int = 0  # of the random stream
    velocity: Mirrored | None = None
    chains: Mirrored | None = None  # the persistent chains' hidden states, packed
    offsets: Mirrored | None = None  # of the hidden units, for centring

    @staticmethod
    def new(visible: int, hidden: int, size: int | None, type: Type, seed: int) -> State:
        layout.check_sizes(visible, hidden, size or 1)
        matrix, random = np.zeros((size or 1, visible + 1, pitch(hidden)), type), np.random.default_rng(seed)
        weights, rows = split_parameters(matrix, hidden)[0], max(1, _DRAWN_AT_ONCE // visible)
        machines = max(1, rows // hidden)
        for machine, row in itertools.product(range(0, len(matrix), machines), range(0, hidden, rows)):
            piece = weights[machine : machine + machines, row : row + rows]
            piece[...] = random.normal(0, _FIRST_WEIGHT, piece.shape)
        return State(visible, hidden, size, type, Mirrored(matrix), is_new=True)

    @property
    def machines(self) -> int:
        return self.size or 1

    @property
    def nbytes(self) -> int:
        return self.machines * (self.visible + 1) * pitch(self.hidden) * self.type.itemsize

    @property
    def lead(self) -> tuple[int, ...]:
        """The axes that a user's arrays gain."""
        return () if self.size is None else (self.size,)

    def sizes(self, batch: int) -> Sizes:
        return Sizes(self.visible, self.hidden, self.type, batch)

    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return split_parameters(self.parameters.numpy(), self.hidden)

    def chain_states(self) -> np.ndarray | None:
        chains = self.chains
        return None if chains is None else layout.unpack_states(chains.numpy(), chains.shape[2], self.hidden)

    def set_offsets(self, values: np.ndarray | float) -> None:
        padded = np.zeros((self.machines, pitch(self.hidden)), self.type)
        padded[:, : self.hidden] = values
        self.offsets = Mirrored(padded)

    def stored(self) -> Stored:
        arrays = dict(zip(_PARTS, self.parts(), strict=True))
        if self.velocity is not None:
            velocities = split_parameters(self.velocity.numpy(), self.hidden)
            arrays |= {f"{name}_velocity": part for name, part in zip(_PARTS, velocities, strict=True)}
        if (chains := self.chain_states()) is not None:
            arrays["chains"] = chains
        if self.offsets is not None:
            arrays["hidden_offsets"] = self.offsets.numpy()[:, : self.hidden]
        settings = {"size": self.size, "is_new": self.is_new, "epochs": self.epochs, "steps": self.steps}
        return Stored(KIND, settings, arrays)

    @staticmethod
    def from_stored(stored: Stored) -> State:
        """Raises KeyError, TypeError or ValueError if the pieces do not belong together: kernels check no index."""
        settings, arrays = stored.settings, stored.arrays
        machines, hidden, visible = (checked_count(n, "an axis of the weights") for n in arrays["weights"].shape)
        layout.check_sizes(visible, hidden, machines)
        type = checked_type(arrays["weights"].dtype)
        size = None if settings["size"] is None else checked_count(settings["size"], "size")
        if (size or 1) != machines:
            raise ValueError(f"size is {size}, but there are weights for {machines}")

        def array(name: str, *shape: int) -> np.ndarray:
            if arrays[name].shape != (machines, *shape):
                raise ValueError(f"{name} has shape {arrays[name].shape}, not {(machines, *shape)}")
            return arrays[name]

        def matrix(suffix: str) -> Mirrored:
            shapes = (hidden, visible), (visible,), (hidden,)
            parts = [array(name + suffix, *shape) for name, shape in zip(_PARTS, shapes, strict=True)]
            return Mirrored(join_parameters(parts[0], parts[1], parts[2], type))

        epochs, steps = (checked_count(settings[name], name, 0, 2**56) for name in ("epochs", "steps"))
        state = State(visible, hidden, size, type, matrix(""), bool(settings["is_new"]), epochs, steps)
        if "weights_velocity" in arrays:
            state.velocity = matrix("_velocity")
        if "chains" in arrays:
            count = checked_count(arrays["chains"].shape[1], "the number of chains")
            state.chains = Mirrored(layout.pack_states(array("chains", count, hidden)))
        if "hidden_offsets" in arrays:
            state.set_offsets(array("hidden_offsets", hidden))
        return state
