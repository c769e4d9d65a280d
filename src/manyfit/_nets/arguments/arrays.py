"""Checking the arrays and numbers that a population's methods are given."""

import functools
from typing import Any

import numpy as np

from ..._arrays import Call, View
from ..._arrays.checks import check_row_count, checked_choice, checked_count, checked_each, checked_indices, real_array
from ..._arrays.intake import filled, take
from ..._backends import Device
from ..._sizes import spans
from ..maths.architecture import Architecture
from ..maths.optimisers import DEFAULT_RATES
from ..run.state import Members

LOSSES = ("squared", "cross_entropy")
_AUTO_BATCH = 32
_SMALL_BYTES = 2**24

per_net = functools.partial(checked_each, of="nets", broadcasts=True)
net_indices = functools.partial(checked_indices, of="nets")


def check_loss(loss: Any, architecture: Architecture) -> None:
    needs_probabilities = checked_choice(loss, "loss", LOSSES) == "cross_entropy"
    if needs_probabilities and architecture.output.name not in ("sigmoid", "softmax"):
        raise ValueError(
            f'loss is "cross_entropy", which needs probabilities, but the outputs are {architecture.output.name}. '
            'Make the population with output_activation="sigmoid" or "softmax", or use loss="squared".'
        )


def call_on(device: Device, main: Any) -> Call:
    call = Call(main, device)
    call.choose(0, 0, float64=False)
    return call


def view_of(call: Call, array: Any, name: str, dtype: np.dtype) -> View:
    """Small host arrays are converted, which spares a kernel for their type and layout; others are read in place."""
    taken = call.take(array, name)
    view = taken.view
    if view.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {view.dtype}. Give the real and imaginary parts as two columns.")
    if taken.mask is None and (view.queue is not None or (view.dtype == dtype and view.strides[-1:] == (1,))):
        return view
    lacks_type = view.dtype.kind == "f" and view.dtype.itemsize == 8 and not call.device._target.has_float64
    if taken.mask is None and view.size * dtype.itemsize > _SMALL_BYTES and not lacks_type:
        return view
    with np.errstate(over="ignore"):
        return View.of(np.asarray(filled(taken), dtype, order="C"))


def inputs(call: Call, x: Any, name: str, architecture: Architecture, nets: int) -> View:
    """Shaped (nets, rows, inputs)."""
    view, columns = view_of(call, x, name, architecture.type), architecture.sizes[0]
    shape = view.shape
    if len(shape) not in (2, 3) or shape[-1] != columns:
        hint = ""
        if len(shape) == 1 and columns in (1, shape[0]):
            hint = " Add an axis: [:, None] makes a column." if columns == 1 else " Add an axis: [None] makes one row."
        raise ValueError(
            f"{name} has shape {shape}, but the nets have {columns} inputs: "
            f"it must be (rows, {columns}), or ({nets}, rows, {columns}) with rows for each net.{hint}"
        )
    if len(shape) == 3 and shape[0] not in (1, nets):
        raise ValueError(f"{name} has shape {shape}, with rows for {shape[0]} nets, but {nets} nets are to run.")
    check_row_count(shape[-2], name)
    return view.broadcast((nets, *shape[-2:]))


def targets(call: Call, y: Any, name: str, architecture: Architecture, nets: int, rows: int) -> View:
    """Shaped (nets, rows, outputs). With one output, the last axis may be left out."""
    if not rows:
        raise ValueError(f"{name.replace('y', 'x')} has no rows, and a mean loss needs at least one.")
    view, columns = view_of(call, y, name, architecture.type), architecture.sizes[-1]
    shape = view.shape
    if columns == 1 and shape in ((rows,), (nets, rows)) and shape != (rows, 1):
        view = view.restride((*shape, 1), (*view.strides, 1))
    if view.shape not in ((rows, columns), (1, rows, columns), (nets, rows, columns)):
        hint = f" Turn class labels into rows with np.eye({columns})[labels]." * (shape == (rows,))
        raise ValueError(
            f"{name} has shape {shape}, but there are {rows} rows and the nets have {columns} outputs: "
            f"it must be ({rows}, {columns}), or ({nets}, {rows}, {columns}) with targets for each net.{hint}"
        )
    return view.broadcast((nets, rows, columns))


def sample_weights(sample_weight: Any, nets: int, rows: int, dtype: np.dtype) -> np.ndarray:
    """Shaped (1, rows) or (nets, rows), and scaled to a mean of one for each net."""
    weights = real_array(sample_weight, "sample_weight")
    if weights.shape not in ((rows,), (1, rows), (nets, rows)):
        raise ValueError(f"sample_weight has shape {weights.shape}; it must be ({rows},), or ({nets}, {rows}).")
    weights = np.atleast_2d(weights)
    means = weights.mean(axis=1, keepdims=True, dtype=np.float64) if weights.min() >= 0 else np.array(np.nan)
    if not np.isfinite(means).all():
        raise ValueError("sample_weight holds a negative, infinite or missing value; use 0 to leave a row out.")
    if not means.all():
        whose = f" for net {np.argmin(means)}" * (len(weights) > 1)
        raise ValueError(f"sample_weight is zero in every row{whose}; at least one row must count.")
    return np.divide(weights, means, out=np.empty(weights.shape, dtype))


def check_shared_rows(view: View, name: str, counts: np.ndarray | None, *, are_probabilities: bool = False) -> None:
    """A bad row that all nets share would ruin them all, so it is refused. One net's own only ends that net."""
    if view.queue is not None or view.strides[0] or view.dtype.kind == "V":
        return
    table = view[(0,)].numpy()
    for first, stop in spans(len(table), max(1, _SMALL_BYTES // view.shape[2])):
        block = table[first:stop]
        is_good = (block >= 0) & (block <= 1) if are_probabilities else np.isfinite(block)
        if is_good.all():
            continue
        for row, column in np.argwhere(~is_good & (True if counts is None else counts[first:stop, None])):
            remedy = "Fill in or drop that row."
            if np.isfinite(block[row, column]):
                remedy = 'With loss="cross_entropy", targets lie between 0 and 1.'
            raise ValueError(f"{name} holds {block[row, column]} in row {first + row}, column {column}. {remedy}")


def joined_layers(weights: Any, biases: Any) -> tuple[list[int], np.ndarray, Device | None]:
    """The layers' sizes, the parameters, and the GPU that the weights were on."""
    for name, layers in (("weights", weights), ("biases", [] if biases is None else biases)):
        if not isinstance(layers, list | tuple):
            raise TypeError(f"{name} must be a list with one array for each layer, not {type(layers).__name__}.")
    if not weights or (biases is not None and len(biases) != len(weights)):
        raise ValueError(f"weights has {len(weights)} layers and biases {len(biases or ())}; give one or more of each.")
    sizes: list[int] = []
    pieces: list[np.ndarray] = []
    resident = None
    for k, layer in enumerate(weights):
        taken = take(layer, f"weights[{k}]")
        resident = resident or (taken.view.queue.device if taken.view.queue else None)
        matrix = real_array(filled(taken), f"weights[{k}]")
        given, matrix = matrix.shape, matrix[None] if matrix.ndim == 2 else matrix
        if matrix.ndim != 3 or not matrix.size or (k and matrix.shape[::2] != (len(pieces[0]), sizes[-1])):
            wanted = f"({len(pieces[0])}, out, {sizes[-1]}) to follow weights[{k - 1}]" if k else "(size, out, in)"
            raise ValueError(f"weights[{k}] has shape {given}; it must be {wanted}.")
        nets, outputs, inputs = matrix.shape
        bias = np.zeros(outputs, matrix.dtype) if biases is None else real_array(biases[k], f"biases[{k}]")
        if bias.shape not in ((nets, outputs), (outputs,)):
            raise ValueError(f"biases[{k}] has shape {bias.shape}; it must be {(nets, outputs)} to suit weights[{k}].")
        sizes += [outputs] if k else [inputs, outputs]
        pieces += [matrix.reshape(nets, -1), np.broadcast_to(bias, (nets, outputs))]
    return sizes, np.concatenate(pieces, axis=1), resident


def checked_batch(batch_size: Any, optimiser: str, rows: int) -> int:
    if isinstance(batch_size, str):
        checked_choice(batch_size, "batch_size", ["auto"], ", a number of rows, or None for all")
        batch_size = None if optimiser == "rprop" else _AUTO_BATCH
    return rows if batch_size is None else min(rows, checked_count(batch_size, "batch_size", 1, 2**63))


def checked_rates(optimiser: str, learning_rate: Any, momentum: Any, weight_decay: Any, nets: int) -> np.ndarray:
    rate = DEFAULT_RATES[optimiser] if learning_rate is None else learning_rate
    given = {"learning_rate": rate, "momentum": momentum, "weight_decay": weight_decay}
    rates = [per_net(value, name, nets) for name, value in given.items()]
    if optimiser != "sgd" and rates[1].any():
        raise ValueError(f'momentum is {rates[1].max()}, but optimizer is "{optimiser}". Use optimizer="sgd" with it.')
    if optimiser == "rprop" and rates[2].any():
        raise ValueError(f'weight_decay is {rates[2].max()}, but RPROP has none. Use optimizer="adam" or "sgd".')
    return np.stack(rates, axis=1)


def checked_tables(members: Members, x: Any, y: Any, sample_weight: Any, validation: Any, loss: str) -> dict[str, View]:
    architecture, nets = members.architecture, len(members)
    given = {"": (x, y, sample_weight)}
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise TypeError(
                f"validation must be a pair (x, y) of held-out rows, or (x, y, sample_weight), "
                f"not {type(validation).__name__}."
            )
        given["validation_"] = validation[0], validation[1], (*validation, None)[2]
    tables = {}
    for prefix, (given_x, given_y, given_weights) in given.items():
        call = call_on(members.device, given_x)
        x_name, y_name = (f"{prefix.replace('_', ' ')}{name}" for name in "xy")
        tables[f"{prefix}x"] = view = inputs(call, given_x, x_name, architecture, nets)
        rows, counts = view.shape[1], None
        tables[f"{prefix}y"] = wanted = targets(call, given_y, y_name, architecture, nets, rows)
        if given_weights is not None:
            weights = sample_weights(given_weights, nets, rows, architecture.type)
            tables[f"{prefix}sample_weight"] = View.of(weights[..., None]).broadcast((nets, rows, 1))
            counts = weights.min(axis=0) > 0
        check_shared_rows(view, x_name, counts)
        check_shared_rows(wanted, y_name, counts, are_probabilities=loss == "cross_entropy")
    return tables
