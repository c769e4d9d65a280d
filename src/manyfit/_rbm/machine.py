"""The public class."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _store
from .._arrays import Call
from .._arrays.transfer import upload
from .._backends import Device, DeviceError, find, requested
from .._lang import F64, I8
from .._lang.random import checked_seed
from .._status import FitWarning
from . import exact
from .arguments import LARGEST_COUNT, checked_count, checked_flag, checked_type, per_machine, real_array, setting
from .chains import UNKNOWN, anneal, sample
from .data import readable_by, survey, take_rows
from .layout import join_parameters, pieces, pitch
from .mapping import Output, Rows
from .results import History, LogPartition, mean_of_logs
from .state import Mirrored, State
from .training import Settings, train

_FIRST_WEIGHT = 0.01  # the standard deviation that Hinton's "Practical Guide" advises
AIS_STEPS = 20_000
_AIS_CHAINS = 100
_DOUBTFUL_STDERR = 0.5  # fewer than four chains in a hundred then carry the estimate


class RBM:
    """A restricted Boltzmann machine of binary units, or `size` of them that train side by side.

    The energy of visible units v and hidden units h is -hᵀ·weights·v - visible_bias·v - hidden_bias·h. Weights start
    normal with a standard deviation of 0.01, and biases at zero. With `size`, every array has a leading axis of that
    length, and data are either shared, (rows, n_visible), or one set for each machine, (size, rows, n_visible).

    Without `device`, the first `fit` picks the one on which it ends soonest, and the machine stays there.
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
        visible, hidden = checked_count(n_visible, "n_visible"), checked_count(n_hidden, "n_hidden")
        size, type = None if size is None else checked_count(size, "size"), checked_type(dtype)
        _check_weight_count(visible, hidden)
        weights = np.random.default_rng(checked_seed(seed)).normal(0, _FIRST_WEIGHT, (size or 1, hidden, visible))
        parameters = Mirrored(join_parameters(weights.astype(type), np.zeros(visible), np.zeros(hidden)))
        self._adopt(State(visible, hidden, size, type, parameters, is_new=True), requested(device))

    def _adopt(self, state: State, device: Device | None) -> None:
        if device is not None and state.type == F64 and not device._target.has_float64:
            raise device._no_float64()
        self._state = state
        self._device = device
        self._log_z: LogPartition | None = None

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
        """A machine with copies of (hidden, visible), (visible,) and (hidden,) arrays. A leading axis gives `size`."""
        type, names = checked_type(dtype), ("weights", "visible_bias", "hidden_bias")
        parts = [real_array(*pair) for pair in zip((weights, visible_bias, hidden_bias), names, strict=True)]
        shape = parts[0].shape
        if len(shape) not in (2, 3) or not all(shape):
            raise ValueError(f"weights has shape {shape}; pass (hidden, visible), or (size, hidden, visible).")
        *lead, hidden, visible = shape
        _check_weight_count(visible, hidden)
        for name, part, length in zip(names[1:], parts[1:], (visible, hidden), strict=True):
            if part.shape not in ((length,), (*lead, length)):
                is_turned = parts[1].shape[-1:] + parts[2].shape[-1:] == (hidden, visible)
                raise ValueError(
                    f"{name} has shape {part.shape}, but weights of shape {shape} need {(*lead, length)}."
                    + " Weights are (hidden, visible): transpose them." * is_turned
                )
        for name, part in zip(names, parts, strict=True):
            if not (np.abs(part.astype(F64)) <= np.finfo(type).max).all():
                raise ValueError(f"{name} holds NaN, or a number too large for {type}; pass finite numbers.")
        parameters = Mirrored(join_parameters(parts[0].astype(type).reshape(-1, hidden, visible), parts[1], parts[2]))
        return cls._of(State(visible, hidden, lead[0] if lead else None, type, parameters), requested(device))

    @property
    def n_visible(self) -> int:
        return self._state.visible

    @property
    def n_hidden(self) -> int:
        return self._state.hidden

    @property
    def size(self) -> int | None:
        return self._state.size

    @property
    def dtype(self) -> np.dtype:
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
        return self._part(1)

    @property
    def hidden_bias(self) -> np.ndarray:
        return self._part(2)

    def _part(self, number: int) -> np.ndarray:
        part = self._per_machine(self._state.parts()[number]).copy()
        part.flags.writeable = False
        return part

    def _per_machine(self, array: np.ndarray) -> Any:
        return array[0] if self.size is None else array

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
        """Train by contrastive divergence with `k` Gibbs steps, on rows whose values lie in [0, 1].

        Each update adds `learning_rate` times the batch's mean of p(h|v₀)v₀ᵀ - p(h|vₖ)vₖᵀ to the weights, and likewise
        to the biases. Updates are strictly in sequence, so `batch_size=1` is online learning. A new machine first sets
        its visible biases to the logit of the data's means.

        `persistent` keeps `batch_size` chains running from update to update. `centered` subtracts each unit's mean in
        the gradient. `momentum` is the share of the last change that is added to the next, and `weight_decay` is an L2
        penalty on the weights. These two and `learning_rate` may hold one number for each machine, and `learning_rate`
        may be a function of the epoch, counted from 0 over the machine's life.

        A second call goes on from the first, as if they had been one: same chains, epoch count and random stream.
        """
        state, call = self._state, Call(data, self._device)
        view, _ = take_rows(call, data, "data", state, one_row=False)
        rows, epochs = view.shape[1], checked_count(epochs, "epochs", 0)
        if not rows:
            raise ValueError("data has no rows; pass at least one.")
        settings = Settings(
            batch=min(rows, checked_count(batch_size, "batch_size")),
            k=checked_count(k, "k"),
            rates=self._rates(learning_rate, epochs),
            momentum=setting(momentum, "momentum", self.size, below=1),
            decay=setting(weight_decay, "weight_decay", self.size),
            persistent=checked_flag(persistent, "persistent"),
            centered=checked_flag(centered, "centered"),
            shuffle=checked_flag(shuffle, "shuffle"),
            seed=checked_seed(seed),
        )
        if settings.batch > (most := LARGEST_COUNT // max(state.visible + 8, 2 * pitch(state.hidden))):
            raise ValueError(f"batch_size is {batch_size:,}; a machine of this size takes at most {most:,}.")
        products = state.machines * state.visible * state.hidden * (2 * settings.k + 3)
        device = self._choose(
            call, products * settings.batch, epochs * pieces(rows, settings.batch), view.distinct_bytes
        )
        view = readable_by(device, view)
        if view.queue is None and not device._target.is_cpu:
            view = upload(view, device._queue())
        found = survey(view, "data", state.type, wants_means=state.is_new or settings.centered)
        self._device, self._log_z = device, None
        errors = train(state, device, view, found, settings, progress)
        if diverged := int((~np.isfinite(errors).all(axis=1)).sum()):
            which = "the machine" if self.size is None else f"{diverged} of {self.size} machines"
            message = f"{which} diverged: the weights are not finite. Lower learning_rate or weight_decay."
            warnings.warn(message, FitWarning, stacklevel=2)
        return History(self._per_machine(errors))

    def _rates(self, learning_rate: Any, epochs: int) -> np.ndarray:
        shape = epochs, self._state.machines
        if not callable(learning_rate):
            return np.broadcast_to(setting(learning_rate, "learning_rate", self.size), shape)
        numbers = range(self._state.epochs, self._state.epochs + epochs)
        return np.reshape([setting(learning_rate(n), f"learning_rate({n})", self.size) for n in numbers], shape)

    def _choose(self, call: Call, products: float, steps: int, nbytes: int = 0) -> Device:
        """For `steps` dependent steps. A GPU ends none of them in less than some microseconds, however small it is."""
        work = 2.0 * products * steps if products > 3e5 else 0.0
        return call.choose(work, nbytes, float64=self.dtype == F64, at_once=nbytes)

    def transform(self, v: Any) -> Any:
        """The probability that each hidden unit is on, given each row of `v`."""
        return Rows(self._state, self._device, v).map(Output.HIDDEN)

    def reconstruct(self, v: Any) -> Any:
        """The probability that each visible unit is on, given `transform(v)`. Nothing is drawn."""
        return Rows(self._state, self._device, v).map(Output.RECONSTRUCTION)

    def free_energy(self, v: Any) -> Any:
        """F(v) = -log Σₕ exp(-E(v, h)) of each row, so that p(v) = exp(-F(v)) / Z."""
        return Rows(self._state, self._device, v).map(Output.FREE_ENERGY)

    def log_likelihood(self, v: Any, log_z: Any = None) -> Any:
        """log p(v) of each row, in nats. `log_z` is a number or a result of `log_partition`, called if it is None."""
        rows = Rows(self._state, self._device, v)
        if log_z is None:
            log_z = self._log_z = self._log_z or self.log_partition()
        if isinstance(log_z, LogPartition):
            log_z = log_z.value
            if np.shape(log_z) == self._state.lead:  # NaN for a machine that diverged, which spoils no other
                return rows.map(Output.LOG_LIKELIHOOD, np.atleast_1d(log_z))
        return rows.map(Output.LOG_LIKELIHOOD, per_machine(log_z, "log_z", self.size))

    def sample(self, n: int, *, steps: int, given: Any = None, seed: int = 0, progress: bool | None = None) -> Any:
        """`n` rows of zeros and ones: the ends of independent chains of `steps` Gibbs steps from the visible biases.

        `given` holds 0 or 1 for the visible units that stay fixed and NaN for the others, as one row or as `n`.
        """
        state, call = self._state, Call(given, self._device)
        count, steps = self._chain_count(n, "n", 0), checked_count(steps, "steps", 0)
        seed, known = checked_seed(seed), None if given is None else self._known(given, count)
        states = np.zeros((state.machines, 0, state.visible))
        if count:
            device = self._choose(call, 2 * state.machines * count * state.visible * state.hidden, steps + 1)
            states = sample(state, device, count, steps, known, seed, progress)
        return call.kind.from_host(self._per_machine(states).astype(self.dtype))

    def _chain_count(self, value: int, name: str, least: int) -> int:
        """Each unit of each chain needs a place in the random stream, and each chain a job."""
        most = min(2**32 // pieces(max(self.n_visible, self.n_hidden), 4), LARGEST_COUNT // self._state.machines)
        return checked_count(value, name, least, most)

    def _known(self, given: Any, count: int) -> np.ndarray:
        values, full = real_array(given, "given"), (*self._state.lead, count, self.n_visible)
        fits = all(n in (1, m) for n, m in zip(values.shape[::-1], full[::-1], strict=False))
        if not fits or values.ndim > len(full) or values.shape[-1:] != full[-1:]:
            raise ValueError(f"given has shape {values.shape}; pass one row of {self.n_visible}, or {full}.")
        values = values.reshape((1,) * (3 - values.ndim) + values.shape)
        is_unknown = np.isnan(values)
        if (is_bad := ~is_unknown & (values != 0) & (values != 1)).any():
            place = tuple(np.argwhere(is_bad)[0])
            raise ValueError(
                f"given has {values[place]:g} in row {place[1]}, column {place[2]}; a known unit is 0 or 1, and an "
                "unknown one NaN." + " These look like 0-255 pixels: threshold them at 127." * bool(values[place] > 1)
            )
        return np.where(is_unknown, I8.type(UNKNOWN), values == 1).astype(I8, order="C")

    def log_partition(
        self,
        method: str = "auto",
        *,
        steps: int = AIS_STEPS,
        chains: int = _AIS_CHAINS,
        seed: int = 0,
        progress: bool | None = None,
    ) -> LogPartition:
        """log Z, with `.value` and `.stderr`. "auto" is "exact" if either layer has at most 25 units, and else "ais".

        "ais" is annealed importance sampling, with `chains` chains of `steps` steps from the visible biases. Chains
        that mix too slowly give too small a value, and an error that does not show it: check with more steps.
        """
        state, small = self._state, min(self.n_visible, self.n_hidden)
        if not isinstance(method, str) or method not in ("auto", "exact", "ais"):
            raise ValueError(f'method is {method!r}; use "auto", "exact" or "ais".')
        steps, count, seed = checked_count(steps, "steps"), self._chain_count(chains, "chains", 2), checked_seed(seed)
        if method == "exact" and small > exact.MOST_UNITS:
            raise ValueError(
                f'method is "exact", which needs a layer of at most {exact.MOST_UNITS} units, but the smaller one has '
                f'{small}. Use "ais".'
            )
        if method != "ais" and small <= exact.MOST_UNITS:
            device = self._choose(Call(None, self._device), 20 * exact.terms(state), 1)
            value = exact.exact_log_partition(state, device, progress)
            return self._log_partition(value, np.zeros_like(value), "exact")
        device = self._choose(
            Call(None, self._device), 2 * state.machines * count * state.visible * state.hidden, steps
        )
        value, stderr = mean_of_logs(anneal(state, device, count, steps, seed, progress))
        if (stderr > _DOUBTFUL_STDERR).any():
            message = (
                f"a few chains carry the whole estimate of log Z (standard error {np.nanmax(stderr):.2g}), so it may "
                f"be too small by much more than that. Use more than {steps:,} steps."
            )
            warnings.warn(message, FitWarning, stacklevel=2)
        return self._log_partition(value, stderr, "ais")

    def _log_partition(self, value: np.ndarray, stderr: np.ndarray, method: str) -> LogPartition:
        if self.size is None:
            return LogPartition(value.item(), stderr.item(), method)
        return LogPartition(value, stderr, method)

    def to(self, device: str | Device) -> RBM:
        """A copy on another device, which trains on from where this one is."""
        return self._of(State.from_stored(self._state.stored()), find(device))

    def save(self, path: _store.PathLike) -> None:
        """Write a file from which `manyfit.load` resumes, bit for bit."""
        _store.save(path, self._state.stored())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (tuple(self._state.stored()), self.device)


def _check_weight_count(visible: int, hidden: int) -> None:
    if (visible + 1) * pitch(hidden) > LARGEST_COUNT:
        raise ValueError(f"{visible:,} visible and {hidden:,} hidden units need over 2 billion weights; use fewer.")


def restore(stored: _store.Stored, device: Device | None = None) -> RBM:
    return RBM._of(State.from_stored(stored), requested(device))


def _unpickle(stored: tuple[Any, ...], device: str | None) -> RBM:
    """On the same device if this computer has it, so that a worker trains on with the same bits."""
    try:
        return restore(_store.Stored(*stored), None if device is None else find(device))
    except DeviceError:
        return restore(_store.Stored(*stored))
