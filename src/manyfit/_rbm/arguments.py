"""Checking what a user passes."""

import functools
from typing import Any

import numpy as np

from .._arrays import Call, View
from .._arrays.checks import LARGEST_COUNT, check_row_count, checked_count, checked_each, real_array
from .._arrays.intake import filled
from .._backends import Device
from .._lang import F32, F64, I8, Type
from .._sizes import ceil_div
from .maths.layout import UNKNOWN, check_sizes
from .run.data import summarise
from .run.mapping import Rows
from .run.state import State

per_machine = functools.partial(checked_each, of="machines", largest=float(np.finfo(F32).max))


def checked_parameters(weights: Any, visible_bias: Any, hidden_bias: Any, type: Type) -> list[np.ndarray]:
    names = "weights", "visible_bias", "hidden_bias"
    parts = [real_array(*pair) for pair in zip((weights, visible_bias, hidden_bias), names, strict=True)]
    shape = parts[0].shape
    if len(shape) not in (2, 3) or not all(shape):
        raise ValueError(f"weights has shape {shape}; pass (hidden, visible), or (size, hidden, visible).")
    *lead, hidden, visible = shape
    check_sizes(visible, hidden, lead[0] if lead else 1)
    for name, part, length in zip(names[1:], parts[1:], (visible, hidden), strict=True):
        if part.shape not in ((length,), (*lead, length)):
            is_turned = parts[1].shape[-1:] + parts[2].shape[-1:] == (hidden, visible)
            raise ValueError(
                f"{name} has shape {part.shape}, but weights of shape {shape} need {(*lead, length)}."
                + " Weights are (hidden, visible): transpose them." * is_turned
            )
    for name, part in zip(names, parts, strict=True):
        if not (-np.finfo(type).max <= F64.type(part.min()) and F64.type(part.max()) <= np.finfo(type).max):
            raise ValueError(f"{name} holds NaN, or a number too large for {type}; pass finite numbers.")
    return parts


def rates(learning_rate: Any, epochs: int, state: State) -> np.ndarray:
    """(epochs, machines), from the epoch that the machine has reached."""
    shape = epochs, state.machines
    if not callable(learning_rate):
        return np.broadcast_to(per_machine(learning_rate, "learning_rate", state.size), shape)
    numbers = range(state.epochs, state.epochs + epochs)
    return np.reshape([per_machine(learning_rate(n), f"learning_rate({n})", state.size) for n in numbers], shape)


def chain_count(value: int, name: str, least: int, state: State) -> int:
    """Each unit of each chain needs a place in the random stream, and each chain a job."""
    most = min(2**32 // ceil_div(max(state.visible, state.hidden), 4), LARGEST_COUNT // state.machines)
    return checked_count(value, name, least, most)


def _chain_rows(rows: Any, name: str, count: int, state: State) -> np.ndarray:
    """One row for all chains or one for each, with three axes."""
    values, full = real_array(rows, name), (*state.lead, count, state.visible)
    fits = all(n in (1, m) for n, m in zip(values.shape[::-1], full[::-1], strict=False))
    if not fits or values.ndim > len(full) or values.shape[-1:] != full[-1:]:
        raise ValueError(f"{name} has shape {values.shape}; pass one row of {state.visible}, or {full}.")
    return values.reshape((1,) * (3 - values.ndim) + values.shape)


def starting_rows(start: Any, count: int, state: State) -> np.ndarray:
    """`sample`'s `start`, as float32 with three axes."""
    values = _chain_rows(start, "start", count, state)
    summarise(View.of(values), "start", F32)
    return np.ascontiguousarray(values, F32)


def known_units(given: Any, count: int, state: State) -> np.ndarray:
    """`sample`'s `given`, as int8 with three axes."""
    values = _chain_rows(given, "given", count, state)
    is_unknown = np.isnan(values)
    if (is_bad := ~is_unknown & (values != 0) & (values != 1)).any():
        place = tuple(np.argwhere(is_bad)[0])
        raise ValueError(
            f"given has {values[place]:g} in row {place[1]}, column {place[2]}; a known unit is 0 or 1, and an "
            "unknown one NaN." + " These look like 0-255 pixels: threshold them at 127." * bool(values[place] > 1)
        )
    return np.where(is_unknown, I8.type(UNKNOWN), values == 1).astype(I8, order="C")


def take_rows(call: Call, array: Any, name: str, state: State, *, one_row: bool) -> tuple[View, tuple[int, ...]]:
    """The rows as (sets, rows, units), and the axes that a result with one number a row has."""
    taken = call.take(array, name)
    view = taken.view if taken.mask is None else View.of(filled(taken))
    shape, visible = view.shape, state.visible
    if view.dtype.kind == "c":
        raise TypeError(f"{name} is complex; pass numbers from 0 to 1.")
    is_per_machine = state.size is not None and len(shape) == 3 and shape[0] == state.size
    if not (is_per_machine or len(shape) == 2 or (one_row and len(shape) == 1)) or shape[-1] != visible:
        wanted = f"(rows, {visible})" + ("" if state.size is None else f" or ({state.size}, rows, {visible})")
        is_images = len(shape) > 2 and np.prod(shape[1:]) == visible
        hint = f" Flatten the images first: {name}.reshape(-1, {visible})." if is_images else ""
        hint = f" Did you mean {name}.T?" if len(shape) == 2 and shape[0] == visible else hint
        raise ValueError(f"{name} has shape {shape}, but there are {visible} visible units; pass {wanted}.{hint}")
    check_row_count(shape[-2] if len(shape) > 1 else 1, name)
    return view.broadcast((1,) * (3 - len(shape)) + shape), state.lead + shape[-2:-1]


def checked_rows(state: State, device: Device | None, array: Any, name: str = "v") -> Rows:
    call = Call(array, device)
    return Rows(state, call, *take_rows(call, array, name, state, one_row=True), name)
