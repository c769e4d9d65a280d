"""Checking what a user passes, apart from the rows of data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays.checks import LARGEST_COUNT, checked_count, real_array
from .._lang import F32, F64, I8, Type
from .._sizes import ceil_div
from .maths.layout import UNKNOWN, check_sizes
from .run.state import State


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


def per_machine(value: Any, name: str, size: int | None) -> np.ndarray:
    """One finite float64 for each machine."""
    array = real_array(value, name).astype(F64)
    if array.shape != () and array.shape != (size,):
        wanted = "one number" + ("" if size is None else f", or one for each of the {size} machines")
        raise ValueError(f"{name} has shape {array.shape}; pass {wanted}.")
    if not (np.abs(array) <= np.finfo(F32).max).all():
        raise ValueError(f"{name} is {value!r}; pass finite numbers.")
    return np.broadcast_to(array, size or 1)


def setting(value: Any, name: str, size: int | None, below: float = np.inf) -> np.ndarray:
    """A rate for each machine, from zero to just under `below`."""
    if type(value) is float and 0 <= value < min(below, 1e38):  # the checks below take a quarter of a short fit
        return np.full(size or 1, value)
    array = per_machine(value, name, size)
    if (is_bad := (array < 0) | (array >= below)).any():
        limit = f" and below {below:g}" if below < np.inf else ""
        raise ValueError(f"{name} is {array[is_bad][0]:g}; it must be at least 0{limit}.")
    return array


def rates(learning_rate: Any, epochs: int, state: State) -> np.ndarray:
    """(epochs, machines), from the epoch that the machine has reached."""
    shape = epochs, state.machines
    if not callable(learning_rate):
        return np.broadcast_to(setting(learning_rate, "learning_rate", state.size), shape)
    numbers = range(state.epochs, state.epochs + epochs)
    return np.reshape([setting(learning_rate(n), f"learning_rate({n})", state.size) for n in numbers], shape)


def chain_count(value: int, name: str, least: int, state: State) -> int:
    """Each unit of each chain needs a place in the random stream, and each chain a job."""
    most = min(2**32 // ceil_div(max(state.visible, state.hidden), 4), LARGEST_COUNT // state.machines)
    return checked_count(value, name, least, most)


def known_units(given: Any, count: int, state: State) -> np.ndarray:
    """`sample`'s `given`, as int8 with three axes."""
    values, full = real_array(given, "given"), (*state.lead, count, state.visible)
    fits = all(n in (1, m) for n, m in zip(values.shape[::-1], full[::-1], strict=False))
    if not fits or values.ndim > len(full) or values.shape[-1:] != full[-1:]:
        raise ValueError(f"given has shape {values.shape}; pass one row of {state.visible}, or {full}.")
    values = values.reshape((1,) * (3 - values.ndim) + values.shape)
    is_unknown = np.isnan(values)
    if (is_bad := ~is_unknown & (values != 0) & (values != 1)).any():
        place = tuple(np.argwhere(is_bad)[0])
        raise ValueError(
            f"given has {values[place]:g} in row {place[1]}, column {place[2]}; a known unit is 0 or 1, and an "
            "unknown one NaN." + " These look like 0-255 pixels: threshold them at 127." * bool(values[place] > 1)
        )
    return np.where(is_unknown, I8.type(UNKNOWN), values == 1).astype(I8, order="C")
