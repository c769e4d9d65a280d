"""From the arguments that describe a population to its `Design`, and the device that it lives on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backends import Device, fastest_for_host, requested
from .._lang.traced import Recorder
from . import arguments
from .architecture import Activation, parameter_count
from .members import Design
from .neurons import SQUASHERS

HIDDEN_ACTIVATIONS = (*SQUASHERS, "linear")
OUTPUT_ACTIVATIONS = (*HIDDEN_ACTIVATIONS, "softmax")
_TYPICAL_ROWS = 20_000  # that each net meets, for choosing a device before any data are known


def make_design(
    sizes: Any, size: Any, activation: Any, output_activation: Any, gain: Any, clamp: Any, dtype: Any
) -> Design:
    widths = _widths(sizes)
    lengths = [len(each) for each in (*widths, arguments.reals(gain, "gain")) if each.ndim]
    nets = max(lengths, default=1) if size is None else size
    nets = arguments.whole(nets, "size", 1)
    for k, width in enumerate(widths):
        if width.shape not in ((), (nets,)):
            raise ValueError(f"sizes[{k}] has shape {width.shape}; give one width, or one for each of the {nets} nets.")
    widest = tuple(int(width.max()) for width in widths)
    if parameter_count(tuple(width + 64 for width in widest)) > arguments.MOST:
        raise ValueError(f"sizes is {list(widest)}, which is more than the {arguments.MOST:,} weights a net may have.")
    if clamp is not None and not arguments.real(clamp, "clamp", 0):
        raise ValueError("clamp is 0, which would make every sum zero. Use clamp=None for no clamp.")
    numbers: list[float] = []
    hidden_names = HIDDEN_ACTIVATIONS if len(widest) > 2 else OUTPUT_ACTIVATIONS
    hidden = _activation(activation, "activation", hidden_names, numbers)
    is_same = output_activation is None or output_activation is activation
    output = hidden if is_same else _activation(output_activation, "output_activation", OUTPUT_ACTIVATIONS, numbers)
    return Design(
        widest,
        hidden,
        output,
        tuple(numbers),
        None if clamp is None else float(clamp),
        _dtype(dtype),
        np.stack([np.broadcast_to(width, nets) for width in widths], axis=1).astype(np.int32),
        arguments.per_net(gain, "gain", nets, least=-math.inf).copy(),
        np.arange(nets, dtype=np.int32),
    )


def choose_device(design: Design, device: str | Device | None, resident: Device | None = None) -> Device:
    """The named device, else the one that holds the weights, else the one that suits so many nets of this size."""
    count = parameter_count(design.sizes)
    is_wide = len(design) >= 64 or count >= 2**16  # a GPU is no faster for a few small nets, however long they train
    work, nbytes = 6.0 * _TYPICAL_ROWS * len(design) * count * is_wide, len(design) * count * design.dtype.itemsize
    float64 = design.dtype == np.float64
    return requested(device) or resident or fastest_for_host(work, nbytes, float64=float64, at_once=4 * nbytes)


def _widths(sizes: Any) -> list[np.ndarray]:
    if isinstance(sizes, str) or not isinstance(sizes, Sequence | np.ndarray):
        raise TypeError(f"sizes must list the layers' widths, such as [30, 10, 1], not {sizes!r}.")
    if len(sizes) < 2:
        raise ValueError(f"sizes is {list(sizes)}; give at least the numbers of inputs and outputs, such as [30, 1].")
    widths = [arguments.reals(width, f"sizes[{k}]") for k, width in enumerate(sizes)]
    for k, width in enumerate(widths):
        if width.dtype.kind not in "iu":
            raise TypeError(f"sizes[{k}] must be a whole number, or one for each net, not {sizes[k]!r}.")
        if not width.size or width.min() < 1:
            raise ValueError(f"sizes[{k}] is {sizes[k]!r}; every layer needs at least one unit.")
        if k in (0, len(widths) - 1) and width.min() != width.max():
            raise ValueError(f"sizes[{k}] differs between nets, which only the widths of hidden layers may.")
    return widths


def _activation(function: Any, name: str, names: Sequence[str], numbers: list[float]) -> Activation:
    """What a traced function captured is added to `numbers`."""
    if not callable(function):
        if isinstance(function, str) and function == "softmax" not in names:
            raise ValueError(f'{name} is "softmax", which only outputs can be. Use output_activation="softmax".')
        return Activation(arguments.choice(function, name, names, ", or a function"))
    recorder = Recorder()
    expression = recorder.finish(recorder.call(function, recorder.input(0)))
    if any(step[0] == "array" for step in expression):
        raise ValueError(f"{name} uses an array; it must be a function of one sum and of plain numbers.")
    numbers += recorder.numbers
    return Activation("function", expression, len(numbers) - len(recorder.numbers))


def _dtype(dtype: Any) -> np.dtype:
    try:
        found = np.dtype(np.float32 if dtype is None else dtype)
    except TypeError:
        found = np.dtype(object)
    if found not in (np.float32, np.float64):
        raise ValueError(f'dtype is {dtype!r}; use "float32" or "float64".')
    return found
