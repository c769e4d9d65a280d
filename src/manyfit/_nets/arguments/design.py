"""From the arguments that describe a population to its `Design`, and the device that it lives on."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.checks import LARGEST_COUNT, checked_choice, checked_count, checked_real, checked_type, real_array
from ..._backends import Device, fastest_for_host, requested
from ..._backends.threads import thread_count
from ..._lang import F64
from ..._planning import overridable
from ..._sizes import round_up
from ..._trace.checking import checked_trace
from ..maths.architecture import Activation, Design, parameter_count
from ..maths.neurons import SQUASHERS
from ..plan.choice import LONG_BATCH, SHARED_STEP
from . import arrays

HIDDEN_ACTIVATIONS = (*SQUASHERS, "linear")
OUTPUT_ACTIVATIONS = (*HIDDEN_ACTIVATIONS, "softmax")
MOST_LAYERS = 32  # each has its own code; so many take the CPU ten seconds to compile, and twice as many over thirty
MOST_UNITS = 2**22  # of one net, inputs included; a tile of their signals is indexed in int32
MOST_NETS = 2**27
_TYPICAL_ROWS = 20_000  # that each net meets, for choosing a device before any data are known
_LEAST_VECTOR = 8  # a narrower layer takes a CPU as long
_WIDE_STEP = 20_000  # multiply-adds of one step of all nets; below, a GPU's latency makes it no faster than a core


def make_design(
    sizes: Any, size: Any, activation: Any, output_activation: Any, gain: Any, clamp: Any, dtype: Any
) -> Design:
    widths = _widths(sizes)
    lengths = [len(each) for each in (*widths, real_array(gain, "gain")) if each.ndim]
    nets = max(lengths, default=1) if size is None else size
    nets = checked_count(nets, "size", 1, MOST_NETS)
    for k, width in enumerate(widths):
        if width.shape not in ((), (nets,)):
            raise ValueError(f"sizes[{k}] has shape {width.shape}; give one width, or one for each of the {nets} nets.")
    widest = tuple(int(width.max()) for width in widths)
    if sum(widest) > MOST_UNITS:
        raise ValueError(f"sizes is {list(widest)}, which is more than the {MOST_UNITS:,} units a net may have.")
    if parameter_count(tuple(width + 64 for width in widest)) > LARGEST_COUNT:
        raise ValueError(f"sizes is {list(widest)}, which is more than the {LARGEST_COUNT:,} weights a net may have.")
    if clamp is not None and not checked_real(clamp, "clamp"):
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
        checked_type("float32" if dtype is None else dtype),
        np.stack([np.broadcast_to(width, nets) for width in widths], axis=1).astype(np.int32),
        arrays.per_net(gain, "gain", nets, least=-math.inf).copy(),
        np.arange(nets, dtype=np.int32),
        tuple(each if callable(each) else None for each in (activation, activation if is_same else output_activation)),
    )


def check_alike(design: Design, other: Design, count: int) -> None:
    """Whether `other`'s nets can take `count` places among those of `design`."""
    if len(other) not in (1, count):
        raise ValueError(f"the index picks {count} nets, but {len(other)} are given. Give as many, or one for all.")
    for name, own, theirs in (
        ("sizes", design.sizes, other.sizes),
        ("clamp", design.clamp, other.clamp),
        ("activation", design.hidden.name, other.hidden.name),
        ("output_activation", design.output.name, other.output.name),
    ):
        if own != theirs:
            raise ValueError(f"the given nets have {name}={theirs!r}, but these have {own!r}. They must be alike.")
    if (design.hidden, design.output, design.numbers) != (other.hidden, other.output, other.numbers):
        raise ValueError("the given nets have another function as their activation. They must be alike.")


def choose_device(design: Design, device: str | Device | None, resident: Device | None = None) -> Device:
    """The named device, else the one that holds the weights, else the one that suits so many nets of this size."""
    return requested(device) or resident or fastest_for(design, _TYPICAL_ROWS, 1, 0)


@overridable
def fastest_for(design: Design, rows: int, batch: int, data_bytes: int) -> Device:
    """For training in which each net meets `rows` rows in all, `batch` at a time."""
    cells = len(design) * parameter_count(design.sizes)
    padded = sum((inputs + 1) * round_up(units, _LEAST_VECTOR) for inputs, units in itertools.pairwise(design.sizes))
    work = len(design) * padded * rows * (6 + 10 / batch) if cells * batch >= _WIDE_STEP else 0
    if batch >= LONG_BATCH:  # a GPU shares it out, while a net keeps only some of the CPU's threads busy
        work *= max(1, thread_count() / (len(design) * max(1, 3 * padded * batch / SHARED_STEP)))
    nbytes = cells * design.dtype.itemsize
    return fastest_for_host(work, nbytes + data_bytes, float64=design.dtype == F64, at_once=4 * nbytes + data_bytes)


def _widths(sizes: Any) -> list[np.ndarray]:
    if isinstance(sizes, str) or not isinstance(sizes, Sequence | np.ndarray):
        raise TypeError(f"sizes must list the layers' widths, such as [30, 10, 1], not {sizes!r}.")
    if len(sizes) < 2:
        raise ValueError(f"sizes is {list(sizes)}; give at least the numbers of inputs and outputs, such as [30, 1].")
    if len(sizes) - 1 > MOST_LAYERS:
        raise ValueError(f"sizes lists {len(sizes) - 1:,} layers after the inputs; a net may have {MOST_LAYERS}.")
    widths = [real_array(width, f"sizes[{k}]") for k, width in enumerate(sizes)]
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
        return Activation(checked_choice(function, name, names, ", or a function"))
    expression, captured, *_ = checked_trace(function)
    if any(step[0] == "array" for step in expression):
        raise ValueError(f"{name} uses an array; it must be a function of one sum and of plain numbers.")
    numbers += captured
    return Activation("function", expression, len(numbers) - len(captured))
