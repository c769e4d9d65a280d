"""The public face of the networks."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ... import _store
from ..._arrays.checks import LARGEST_COUNT, checked_choice, checked_count, checked_flag, checked_real, checked_seed
from ..._arrays.kinds import kind_of
from ..._backends import Device, DeviceError, find, requested
from ..._status import FitWarning, Status
from ..arguments import arrays
from ..arguments.design import check_alike, choose_device, fastest_for, make_design
from ..arguments.episodes import checked_rollout
from ..maths.optimisers import DEFAULT_RATES
from ..plan.workspace import Task
from ..results import saving
from ..results.history import History
from ..run.episodes import roll_out
from ..run.passes import evaluate
from ..run.state import Members, Snapshot
from ..run.training import Settings, train

Function = str | Callable[[Any], Any]


class Population:
    """Many fully connected networks of one shape, each with weights of its own.

    A unit computes `s = w·x + b`, clips `s` to `±clamp` if that is set, and outputs `f(gain·s)`. `nets[indices]` is a
    copy of some nets, and `nets[indices] = others` copies nets in.

    Args:
        sizes: Inputs, hidden widths, outputs. A hidden width may be an array with one entry per net.
        size: How many nets. The default is the length of the per-net arrays, or one.
        activation: `f`: "sigmoid", "bipolar", "tanh", "relu", "softsign", "linear" or a NumPy function of one argument.
        output_activation: The same, or "softmax". None means `activation`.
        gain: A number, or one per net. "linear" and "softmax" ignore it.
        init_scale, seed: Weights start Glorot-uniform with zero biases, or all uniform in `±init_scale`.
        dtype: "float32" or "float64".
        device: A name from `manyfit.devices()`. By default the nets' size and their first call decide.
    """

    def __init__(
        self,
        sizes: Sequence[Any],
        size: int | None = None,
        *,
        activation: Function = "sigmoid",
        output_activation: Function | None = None,
        gain: Any = 1.0,
        clamp: float | None = None,
        init_scale: float | None = None,
        seed: int = 0,
        dtype: Any = "float32",
        device: str | Device | None = None,
    ) -> None:
        design = make_design(sizes, size, activation, output_activation, gain, clamp, dtype)
        start = checked_seed(seed), None if init_scale is None else checked_real(init_scale, "init_scale")
        self._members = Members(design, choose_device(design, device))
        self._members.initialise(*start)
        self._may_move = requested(device) is None

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any] | None = None,
        *,
        activation: Function = "sigmoid",
        output_activation: Function | None = None,
        gain: Any = 1.0,
        clamp: float | None = None,
        dtype: Any = "float32",
        device: str | Device | None = None,
    ) -> Self:
        """From each layer's `weights`, `(size, out, in)`, and `biases`, `(size, out)`. One net may leave out `size`.

        The other arguments are those of `Population`.
        """
        sizes, parameters, resident = arrays.joined_layers(weights, biases)
        design = make_design(sizes, len(parameters), activation, output_activation, gain, clamp, dtype)
        with np.errstate(over="ignore"):
            parameters = parameters.astype(design.dtype, copy=False)
        snapshot = Snapshot(design, {"weights": parameters}, None, np.zeros(len(design), np.int64), 0)
        return cls._of(snapshot, device, resident)

    @classmethod
    def _of(cls, snapshot: Snapshot, device: str | Device | None, resident: Device | None = None) -> Self:
        nets = cls.__new__(cls)
        nets._members = Members.restored(snapshot, choose_device(snapshot.design, device, resident))
        nets._may_move = resident is None and requested(device) is None
        return nets

    def _settled(self, x: Any) -> Members:
        """If no device was named, the first data decide for good: nets follow arrays that are on a GPU."""
        if self._may_move and (queue := kind_of(x).queue) is not None:
            self._move(queue.device)
        self._may_move = False
        return self._members

    def _move(self, device: Device) -> None:
        if device is not self._members.device:
            self._members = Members.restored(self._members.snapshot(), device)

    def _evaluate(self, task: Task, x: Any, which: Any, y: Any = None, loss: str = "squared") -> dict[str, Any]:
        members = self._settled(x)
        architecture, call = members.architecture, arrays.call_on(members.device, x)
        chosen = None if which is None else arrays.net_indices(which, len(self), "which")
        nets = len(self) if chosen is None else len(chosen)
        tables = {"x": arrays.inputs(call, x, "x", architecture, nets)}
        if task in ("loss", "gradients"):
            arrays.check_loss(loss, architecture)
            tables["y"] = arrays.targets(call, y, "y", architecture, nets, tables["x"].shape[1])
        return evaluate(members, call, task, tables, loss, chosen)

    def forward(self, x: Any, *, which: Any = None) -> Any:
        """The outputs, `(nets, rows, out)`, for `x` of shape `(rows, in)` or `(nets, rows, in)`.

        `which` lists the nets to run, repeats allowed; per-net `x` and the result follow its order.
        """
        (outputs,) = self._evaluate("outputs", x, which).values()
        return outputs

    def activations(self, x: Any, *, which: Any = None) -> list[tuple[Any, Any]]:
        """A pair `(sums, outputs)` for each layer, both `(nets, rows, units)`. Sums are clamped, before the gain.

        The arguments are those of `Population.forward`.
        """
        results = self._evaluate("activations", x, which)
        return [(results[f"sums{k}"], results[f"outputs{k}"]) for k in range(len(results) // 2)]

    def loss(self, x: Any, y: Any, *, loss: str = "squared", which: Any = None) -> Any:
        """Each net's mean loss over the rows, with no output stored.

        Args:
            x, which: As for `forward`.
            y: The targets, `(rows, out)` or `(nets, rows, out)`. With one output, the last axis may be left out.
            loss: "squared" is half the squared error, summed over the outputs. "cross_entropy" needs sigmoid or softmax
                outputs, and probabilities or one-hot rows as targets.
        """
        return self._evaluate("loss", x, which, y, loss)["means"]

    def gradients(self, x: Any, y: Any, *, loss: str = "squared") -> Any:
        """The gradient of each net's mean loss, shaped like `parameters`. `x` and `y` are as for the method `loss`."""
        return self._evaluate("gradients", x, None, y, loss)["gradients"]

    def rollout(
        self,
        step: Callable[[Any, Any], Any],
        state: Any,
        *,
        steps: int,
        observe: Callable[[Any], Any] | None = None,
        which: Any = None,
        record: bool = False,
        progress: bool | None = None,
    ) -> Any:
        """Let every net play whole episodes, and return the sums of their rewards, `(nets, episodes)`.

        `step(state, action)` is a NumPy function of two short vectors that returns `(state, reward, done)`. The action
        is the net's output for `observe(state)`, or for the state itself. Both functions are traced. `state` holds the
        first states, `(episodes, n)` or `(nets, episodes, n)`. An episode ends with the step that is done, or after
        `steps`; one that turns NaN ends there, and returns NaN.

        `record=True` gives `(returns, states)`, the latter `(nets, episodes, steps + 1, n)` and NaN after the end.
        `which` lists the nets that play, and `progress` says whether to show a bar.
        """
        members = self._settled(state)
        call = arrays.call_on(members.device, state)
        chosen = None if which is None else arrays.net_indices(which, len(self), "which")
        nets = len(self) if chosen is None else len(chosen)
        job = checked_rollout(call, members.architecture, nets, step, state, steps, observe, record)
        results = roll_out(members, call, job, chosen, progress)
        return (results["returns"], results["states"]) if job.records else results["returns"]

    def mutate(self, sigma: Any, *, seed: int, which: Any = None) -> None:
        """Add normal noise to every weight and bias of the nets that `which` lists, or of all.

        `sigma` is one standard deviation, or one for each of those nets. The noise depends only on `seed` and on a
        net's place in the population, so pass a new seed for each generation.
        """
        nets, dtype = (
            None if which is None else arrays.net_indices(which, len(self), "which"),
            self._members.design.dtype,
        )
        if nets is not None and (repeats := np.bincount(nets, minlength=1)).max() > 1:
            raise ValueError(f"which names net {repeats.argmax()} more than once. List each net once.")
        count = len(self) if nets is None else len(nets)
        sigmas, seed = arrays.per_net(sigma, "sigma", count, largest=float(np.finfo(dtype).max)), checked_seed(seed)
        if count:
            self._members.mutate(sigmas.astype(dtype), seed, nets)

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        epochs: int,
        batch_size: int | str | None = "auto",
        optimizer: str = "adam",
        learning_rate: Any = None,
        momentum: Any = 0.0,
        weight_decay: Any = 0.0,
        loss: str = "squared",
        sample_weight: Any = None,
        validation: tuple[Any, ...] | None = None,
        patience: int | None = None,
        stop_ratio: float | None = None,
        shuffle: bool = True,
        seed: int = 0,
        progress: bool | None = None,
    ) -> History:
        """Train every net on its own, by backpropagation of each batch's mean loss, going on from any earlier fit.

        Args:
            x, y, loss: As for the method `loss`.
            epochs: Passes over the rows.
            batch_size: 1 is online learning, and None is all rows. "auto" is 32, or all rows for RPROP.
            optimizer: "sgd", "adam" or "rprop", with PyTorch's defaults.
            learning_rate, momentum, weight_decay: Numbers, or one per net. The rate is 0.001, or 0.01 for RPROP.
            sample_weight: `(rows,)` or `(nets, rows)`. It is scaled to a mean of one, and multiplies each row's loss.
            validation: `(x, y)` or `(x, y, sample_weight)`. Each net then ends with the weights of its best epoch.
            patience, stop_ratio: A net stops after `patience` epochs without gain, or once its validation loss exceeds
                `stop_ratio` times its best.
            shuffle, seed: Whether each net takes the rows in a new order in each epoch, and the key of those orders.
            progress: Whether to show a bar. The default shows one on a terminal after two seconds.

        Returns:
            A history with `train_loss` and `validation_loss`, both `(size, epochs)`, each net's `best_epoch` and
                `status`, and `plot(ax=None)`. A net that diverges has `Status.NOT_FINITE`, and the call warns once.
        """
        is_free = self._may_move and self.device == "cpu" and kind_of(x).queue is None
        members = self._settled(x)
        arrays.check_loss(loss, members.architecture)
        checked_choice(optimizer, "optimizer", DEFAULT_RATES)
        for name, value in (("patience", patience), ("stop_ratio", stop_ratio)):
            if value is not None and validation is None:
                raise ValueError(f"{name} is {value!r}, but it watches the validation loss. Pass validation=(x, y).")
        tables = arrays.checked_tables(members, x, y, sample_weight, validation, loss)
        rows = tables["x"].shape[1]
        settings = Settings(
            tables,
            checked_count(epochs, "epochs", 0),
            arrays.checked_batch(batch_size, optimizer, rows),
            optimizer,
            arrays.checked_rates(optimizer, learning_rate, momentum, weight_decay, len(self)),
            loss,
            LARGEST_COUNT if patience is None else checked_count(patience, "patience", 1),
            math.inf if stop_ratio is None else checked_real(stop_ratio, "stop_ratio", 1),
            checked_flag(shuffle, "shuffle"),
            checked_seed(seed),
        )
        if is_free:  # a first fit that is longer than was assumed may be worth a GPU after all
            nbytes = sum(view.distinct_bytes for view in tables.values())
            self._move(fastest_for(self._members.design, rows * settings.epochs, settings.batch, nbytes))
        history = History(*train(self._members, settings, progress))
        if failed := np.count_nonzero(history.status == Status.NOT_FINITE):
            warnings.warn(
                f"{failed:,} of {len(self):,} nets diverged (NOT_FINITE: {failed:,}); see history.status. "
                "Lower learning_rate, scale the data, or look for missing values in them.",
                FitWarning,
                stacklevel=2,
            )
        return history

    @property
    def parameters(self) -> np.ndarray:
        """`(size, n)`: each layer's weights row by row, then its biases. A read-only copy; assign to change them."""
        parameters = self._members.read(self._members.args["weights"])
        parameters.flags.writeable = False
        return parameters

    @parameters.setter
    def parameters(self, values: Any) -> None:
        members, call = self._members, arrays.call_on(self._members.device, values)
        view = arrays.view_of(call, values, "parameters", members.design.dtype)
        shape = len(self), members.architecture.parameters
        if view.shape not in (shape, shape[1:]):
            raise ValueError(f"parameters has shape {view.shape}; it must be {shape}, or {shape[1:]} for all nets.")
        members.args["weights"] = members.packed(view.broadcast(shape))
        members.forget()

    @property
    def weights(self) -> list[np.ndarray]:
        """Each layer's weights, `(size, out, in)`, as read-only copies."""
        pairs = zip(self._pieces()[::2], self._members.design.sizes[1:], strict=True)
        return [piece.reshape(len(self), units, -1) for piece, units in pairs]

    @property
    def biases(self) -> list[np.ndarray]:
        """Each layer's biases, `(size, out)`, as read-only copies."""
        return self._pieces()[1::2]

    def _pieces(self) -> list[np.ndarray]:
        lengths = [layer.outputs * n for layer in self._members.architecture.layers for n in (layer.inputs, 1)]
        return np.split(self.parameters, np.cumsum(lengths[:-1]), axis=1)

    @property
    def sizes(self) -> tuple[Any, ...]:
        """The layers' widths, as the constructor takes them: an array where they differ between nets."""
        return tuple(int(w[0]) if (w == w[0]).all() else w.copy() for w in self._members.design.widths.T)

    @property
    def activation(self) -> Function:
        """Of the hidden units: its name, or the function."""
        return self._activation(0)

    @property
    def output_activation(self) -> Function:
        """Of the output units: its name, or the function."""
        return self._activation(1)

    def _activation(self, role: int) -> Function:
        design = self._members.design
        if not (found := (design.hidden, design.output)[role]).expression:
            return found.name
        return design.functions[role] or functools.partial(design.in_numpy, found)

    @property
    def device(self) -> str:
        """The name of the device that holds the weights."""
        return self._members.device.name

    def to(self, device: str | Device) -> Self:
        """A copy on another `device`, optimiser state included."""
        return self._of(self._members.snapshot(), find(device))

    def save(self, path: _store.PathLike) -> None:
        """Write the nets and their optimiser state to `path`, for `manyfit.load`."""
        _store.save(path, saving.to_stored(self._members.snapshot()))

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: Any) -> Self:
        """A copy of some nets, which train on as they would have here."""
        nets = arrays.net_indices(index, len(self), "the index")
        if not len(nets):
            raise ValueError("the index picks no net, and a population needs at least one.")
        picked = type(self).__new__(type(self))
        picked._members, picked._may_move = self._members.subset(nets), False
        return picked

    def __setitem__(self, index: Any, others: "Population") -> None:
        """Copy nets of the same layers and activations in: one for each place, or one for all."""
        nets, members = arrays.net_indices(index, len(self), "the index"), self._members
        if not isinstance(others, Population):
            raise TypeError(
                f"a population holds nets, not {type(others).__name__}. Assign such as nets[best], or set parameters."
            )
        given = others._members
        check_alike(members.design, given.design, len(nets))
        if given.device is not members.device or given.design.dtype != members.design.dtype:
            snapshot = given.snapshot()
            cast = {name: array.astype(members.design.dtype) for name, array in snapshot.arrays.items()}
            design = replace(given.design, dtype=members.design.dtype)
            given = Members.restored(replace(snapshot, design=design, arrays=cast), members.device)
        elif given is members:
            given = members.subset(np.arange(len(members), dtype=np.int32))
        places, from_the_end = np.unique(nets[::-1], return_index=True)  # as in NumPy, the last of several counts
        if len(places):
            members.assign(places, given, ((len(nets) - 1 - from_the_end) % len(given)).astype(np.int32))

    def __repr__(self) -> str:
        design = self._members.design
        widths = zip(design.widths.min(axis=0), design.widths.max(axis=0), strict=True)
        layers = "-".join(str(low) if low == high else f"({low}…{high})" for low, high in widths)
        names = design.hidden.name + f" with {design.output.name} outputs" * (design.output.name != design.hidden.name)
        nets = f"{len(self):,} net{'s' * (len(self) > 1)}"
        return f"<Population of {nets} {layers}, {names}, {design.dtype} on {self.device}>"

    def __getstate__(self) -> tuple[Snapshot, str]:
        return self._members.snapshot(), self.device

    def __setstate__(self, state: tuple[Snapshot, str]) -> None:
        """On a machine without the device that they came from, the nets choose anew."""
        snapshot, name = state
        device = None
        with contextlib.suppress(DeviceError):
            device = find(name)
        vars(self).update(vars(self._of(snapshot, device)))
