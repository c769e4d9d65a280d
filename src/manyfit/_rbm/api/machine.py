"""The public class."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _store
from ..._arrays import Call
from ..._arrays.checks import checked_count, checked_flag, checked_indices, checked_seed, checked_type
from ..._backends import Device, DeviceError, find, requested
from ..._lang import F64
from ..._status import FitWarning
from ..arguments import (
    chain_count,
    checked_parameters,
    checked_rows,
    known_units,
    per_machine,
    rates,
    starting_rows,
    take_rows,
)
from ..kernels.mapping import Output
from ..maths.layout import MOST_UNITS, join_parameters
from ..results import History, LogPartition
from ..run.chains import device_for_chains, sample
from ..run.state import Mirrored, State
from ..run.training import Settings, count_diverged, place_data, train
from .partition import AIS_CHAINS, AIS_STEPS, Partition


class RBM:
    """A restricted Boltzmann machine of binary units, or `size` of them that train side by side.

    The energy of visible units v and hidden units h is -hᵀ·weights·v - visible_bias·v - hidden_bias·h.

    Args:
        n_visible, n_hidden: The units of each layer.
        size: With it, every array has a leading axis of that length, and `rbm[i]` is a copy of one machine. Data are
            either shared, (rows, n_visible), or one set for each machine, (size, rows, n_visible).
        seed: Of the first weights, which are normal with a standard deviation of 0.01. Biases start at zero.
        dtype: "float32" or "float64".
        device: Without it, the first `fit` picks the one on which it ends soonest, and the machine stays there.
    """

    def __init__(
        self,
        n_visible: int,
        n_hidden: int,
        *,
        size: int | None = None,
        seed: int = 0,
        dtype: Any = "float32",
        device: str | Device | None = None,
    ) -> None:
        visible = checked_count(n_visible, "n_visible", most=MOST_UNITS)
        hidden = checked_count(n_hidden, "n_hidden", most=MOST_UNITS)
        size, type = None if size is None else checked_count(size, "size"), checked_type(dtype)
        self._adopt(State.new(visible, hidden, size, type, checked_seed(seed)), requested(device))

    def _adopt(self, state: State, device: Device | None) -> None:
        if device is not None and state.type == F64 and not device._target.has_float64:
            raise device._no_float64()
        self._state = state
        self._device = device
        self._partition: Partition | None = None

    @classmethod
    def _of(cls, state: State, device: Device | None) -> RBM:
        machine = cls.__new__(cls)
        machine._adopt(state, device)
        return machine

    @classmethod
    def from_weights(
        cls,
        weights: Any,
        visible_bias: Any,
        hidden_bias: Any,
        *,
        dtype: Any = "float32",
        device: str | Device | None = None,
    ) -> RBM:
        """A machine with copies of `weights`, (hidden, visible), and of `visible_bias` and `hidden_bias`.

        A leading axis gives `size`. The other arguments are those of `RBM`.
        """
        type = checked_type(dtype)
        weights, visible_bias, hidden_bias = checked_parameters(weights, visible_bias, hidden_bias, type)
        *lead, hidden, visible = weights.shape
        matrix = join_parameters(weights.reshape(-1, hidden, visible), visible_bias, hidden_bias, type)
        return cls._of(State(visible, hidden, lead[0] if lead else None, type, Mirrored(matrix)), requested(device))

    @property
    def n_visible(self) -> int:
        """The number of visible units."""
        return self._state.visible

    @property
    def n_hidden(self) -> int:
        """The number of hidden units."""
        return self._state.hidden

    @property
    def size(self) -> int | None:
        """The number of machines, or None for a single one, whose arrays have no leading axis."""
        return self._state.size

    @property
    def dtype(self) -> np.dtype:
        """The type of the weights and of the arithmetic."""
        return self._state.type

    @property
    def device(self) -> str | None:
        """The device's name, or None until one is named or the first `fit` has picked it."""
        return None if self._device is None else self._device.name

    @property
    def weights(self) -> np.ndarray:
        """(n_hidden, n_visible). Like the biases, it is a read-only copy on the host."""
        return self._part(0)

    @property
    def visible_bias(self) -> np.ndarray:
        """(n_visible,), as a read-only copy on the host."""
        return self._part(1)

    @property
    def hidden_bias(self) -> np.ndarray:
        """(n_hidden,), as a read-only copy on the host."""
        return self._part(2)

    def _part(self, number: int) -> np.ndarray:
        part = self._per_machine(self._state.parts()[number]).copy()
        part.flags.writeable = False
        return part

    def _per_machine(self, array: np.ndarray) -> Any:
        return array[0] if self.size is None else array

    def __getitem__(self, index: Any) -> RBM:
        """A copy of one machine of several, which has no `size`; or of those that a slice, a list or a mask picks."""
        if self.size is None:
            raise TypeError("this is one machine, and has none to pick from. Make several with RBM(..., size=n).")
        machines = checked_indices(index, self.size, "the index", "machines")
        if not len(machines):
            raise ValueError("the index picks no machine.")
        kind, settings, arrays, *_ = self._state.stored()
        size = len(machines) if isinstance(index, slice) or np.ndim(index) else None
        picked = _store.Stored(kind, {**settings, "size": size}, {name: a[machines] for name, a in arrays.items()})
        return self._of(State.from_stored(picked), self._device)

    def __repr__(self) -> str:
        size = "" if self.size is None else f", size={self.size}"
        return f"RBM({self.n_visible}, {self.n_hidden}{size}, dtype={self.dtype.name!r}, device={self.device!r})"

    def fit(
        self,
        data: Any,
        *,
        epochs: int,
        batch_size: int = 100,
        k: int = 1,
        learning_rate: Any | Callable[[int], Any] = 0.05,
        persistent: bool = False,
        centered: bool = False,
        momentum: Any = 0.0,
        weight_decay: Any = 0.0,
        shuffle: bool = True,
        seed: int = 0,
        progress: bool | None = None,
    ) -> History:
        """Train by contrastive divergence. A second call goes on from the first, as if they had been one.

        Each update adds `learning_rate` times the batch's mean of p(h|v₀)v₀ᵀ - p(h|vₖ)vₖᵀ to the weights, and likewise
        to the biases. A new machine first sets its visible biases to the logit of the data's means.

        Args:
            data: Rows whose values lie in [0, 1].
            epochs: Passes over the rows.
            batch_size: The rows of an update. Updates are strictly in sequence, so 1 is online learning.
            k: The Gibbs steps of an update.
            learning_rate: A number, one for each machine, or a function of the epoch, counted from 0 over all fits.
            persistent: Keep `batch_size` chains running from update to update.
            centered: Subtract each unit's mean in the gradient.
            momentum, weight_decay: The share of the last change that is added to the next, and an L2 penalty on the
                weights. Each is a number, or one for each machine.
            shuffle, seed: Whether each epoch takes the rows in a new order, and the key of all draws.
            progress: Whether to show a bar. The default shows one on a terminal after two seconds.

        Returns:
            A history with each epoch's `reconstruction_error`, and `plot(ax=None)`.
        """
        state, call = self._state, Call(data, self._device)
        view, _ = take_rows(call, data, "data", state, one_row=False)
        rows, epochs = view.shape[1], checked_count(epochs, "epochs", 0)
        if not rows:
            raise ValueError("data has no rows; pass at least one.")
        settings = Settings(
            batch=min(rows, checked_count(batch_size, "batch_size")),
            k=checked_count(k, "k"),
            rates=rates(learning_rate, epochs, state),
            momentum=per_machine(momentum, "momentum", self.size, below=1),
            decay=per_machine(weight_decay, "weight_decay", self.size),
            persistent=checked_flag(persistent, "persistent"),
            centered=checked_flag(centered, "centered"),
            shuffle=checked_flag(shuffle, "shuffle"),
            seed=checked_seed(seed),
        )
        device, view, found = place_data(call, view, state, settings)
        self._device, self._partition = device, None
        errors = train(state, device, view, found, settings, progress)
        if diverged := count_diverged(state, settings, errors):
            which = "the machine" if self.size is None else f"{diverged} of {self.size} machines"
            message = f"{which} diverged: the weights are not finite. Lower learning_rate or weight_decay."
            warnings.warn(message, FitWarning, stacklevel=2)
        return History(self._per_machine(errors))

    def transform(self, v: Any) -> Any:
        """The probability that each hidden unit is on, given each row of `v`."""
        return checked_rows(self._state, self._device, v).map(Output.HIDDEN)

    def reconstruct(self, v: Any) -> Any:
        """The probability that each visible unit is on, given `transform(v)`. Nothing is drawn."""
        return checked_rows(self._state, self._device, v).map(Output.RECONSTRUCTION)

    def free_energy(self, v: Any) -> Any:
        """F(v) = -log Σₕ exp(-E(v, h)) of each row of `v`, so that p(v) = exp(-F(v)) / Z."""
        return checked_rows(self._state, self._device, v).map(Output.FREE_ENERGY)

    def log_likelihood(self, v: Any, log_z: Any = None) -> Any:
        """log p(v) of each row, in nats. `log_z` is a number or a result of `log_partition`.

        If it is None, that of `log_partition(data=v)` is kept until the next `fit`, or until rows show a new mode.
        """
        rows = checked_rows(self._state, self._device, v)
        if log_z is None:
            if self._partition is None:
                self._partition = Partition(self._state, self._device, rows)
            else:
                self._partition.revise(rows)
            log_z = self._partition.result
        if isinstance(log_z, LogPartition):
            log_z = log_z.value
            if np.shape(log_z) == self._state.lead:  # NaN for a machine that diverged, which spoils no other
                return rows.map(Output.LOG_LIKELIHOOD, np.atleast_1d(log_z))
        return rows.map(Output.LOG_LIKELIHOOD, per_machine(log_z, "log_z", self.size, least=-np.inf))

    def sample(
        self, n: int, *, steps: int, given: Any = None, start: Any = None, seed: int = 0, progress: bool | None = None
    ) -> Any:
        """`n` rows of zeros and ones: the ends of independent chains of `steps` Gibbs steps.

        The chains' first states are drawn from the visible biases, or with the values of `start` as probabilities, so
        zeros and ones are taken as they are. `given` holds 0 or 1 for the visible units that stay fixed and NaN for the
        others. Each is one row or `n`. `seed` is the key of the draws, and `progress` says whether to show a bar.
        """
        state, call = self._state, Call(given if start is None else start, self._device)
        count, steps = chain_count(n, "n", 0, state), checked_count(steps, "steps", 0)
        seed, rows = checked_seed(seed), {}
        if given is not None:
            rows["given"] = known_units(given, count, state)
        if start is not None:
            rows["start"] = starting_rows(start, count, state)
        states = np.zeros((state.machines, 0, state.visible), state.type)
        if count:
            device = device_for_chains(call, state, count, steps + 1)
            states = sample(state, device, count, steps, rows, seed, progress)
        return call.kind.from_host(self._per_machine(states))

    def log_partition(
        self,
        method: str = "auto",
        *,
        steps: int = AIS_STEPS,
        chains: int = AIS_CHAINS,
        data: Any = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> LogPartition:
        """log Z, with `.value`, `.stderr` and `.method`.

        `method` is "exact", "ais", or "auto", which is "exact" if either layer has at most 25 units.

        "ais" is annealed importance sampling, with `chains` chains of `steps` steps from the visible biases. It also
        looks for modes that those miss, from random states and from the rows of `data`, and anneals from each of them.
        A mode that is not found, or chains that mix too slowly, give too small a value, and an error that does not show
        it: pass the training rows, and check with more steps.

        `seed` is the key of the draws, and `progress` says whether to show a bar.
        """
        rows = None if data is None else checked_rows(self._state, self._device, data, "data")
        return Partition(self._state, self._device, rows, method, steps, chains, seed, progress).result

    def to(self, device: str | Device) -> RBM:
        """A copy on another `device`, which trains on from where this one is."""
        return self._of(State.from_stored(self._state.stored()), find(device))

    def save(self, path: _store.PathLike) -> None:
        """Write a file at `path`, from which `manyfit.load` resumes bit for bit."""
        _store.save(path, self._state.stored())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (tuple(self._state.stored()), self.device)


def restore(stored: _store.Stored, device: Device | None = None) -> RBM:
    return RBM._of(State.from_stored(stored), requested(device))


def _unpickle(stored: tuple[Any, ...], device: str | None) -> RBM:
    """On the same device if this computer has it, so that a worker trains on with the same bits."""
    try:
        return restore(_store.Stored(*stored), None if device is None else find(device))
    except DeviceError:
        return restore(_store.Stored(*stored))
