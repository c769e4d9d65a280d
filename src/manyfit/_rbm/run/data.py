"""Rows of data: one pass that checks them where they lie, and their repacking for each launch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays import View
from ..._arrays.intake import Input, filled
from ..._arrays.transfer import reachable
from ..._backends import Device, Queue, cpu_device
from ..._lang import F32, F64, I32, U8
from ..._planning import overridable
from ..._sizes import ceil_div
from ..kernels.data import NO_ROW, Source, repack_kernel, summary_kernel
from ..maths.layout import Sizes
from .state import allocate

_GROUPS_PER_UNIT = 16
repacked_bytes: Callable[[], int] = overridable(lambda: 32 * 2**20)  # for one launch


class Summary(NamedTuple):
    is_binary: bool
    means: np.ndarray | None  # (sets, units), if they were asked for


def _source(view: View) -> tuple[Source, dict[str, Any]]:
    """What a kernel is specialised on, and its arguments."""
    strides = dict(zip(("set_stride", "row_stride", "unit_stride"), view.strides, strict=True))
    return Source(view.dtype, view.strides[2] == 1), {"source": view.memory, "rows": view.shape[1], **strides}


def readable_by(device: Device, view: View) -> View:
    """`view` on the device or on the host, in a type that the device has."""
    if view.dtype.kind == "f" and view.dtype.itemsize == 8 and not device._target.has_float64:
        return View.of(view.numpy().astype(F32))
    return reachable(view, device)


def summarise(view: View, name: str, type: lang.Type, *, wants_means: bool = False) -> Summary:
    """Raises ValueError, with the first offending row, unless every value lies in [0, 1]."""
    sets, rows, units = view.shape
    if not rows:
        return Summary(True, None)
    queue: Queue = view.queue or cpu_device()._queue()
    lanes = 16 if queue.target.is_cpu else min(128 if units >= 128 else 32, queue.target.max_lanes)
    across = ceil_div(units, lanes)
    span = max(32, ceil_div(rows, ceil_div(queue.target.units * _GROUPS_PER_UNIT, sets * across)))
    findings = np.empty((sets, ceil_div(rows, span) * across, 2), I32)
    (source, args), groups, means = _source(view), findings.size // 2, None
    with queue:
        results = {"findings": queue.allocate(findings.nbytes), "sums": queue.allocate(groups * lanes * type.itemsize)}
        args |= {**results, "units": units, "span": span}
        queue.launch((summary_kernel, lanes, source, type, units < lanes), groups, args, work=8.0 * view.size)
        queue.read(findings, results["findings"])
        first_bad = findings[..., 0].min(axis=1)
        if (first_bad < NO_ROW).any():
            set = int(np.argmax(first_bad < NO_ROW))
            raise _refusal(view, name, set, int(first_bad[set]))
        if wants_means:
            queue.read(sums := np.empty((sets, groups // (sets * across), across * lanes), type), results["sums"])
            places = np.arange(units)
            places[(across - 1) * lanes :] += across * lanes - max(units, lanes)
            means = sums.sum(axis=1, dtype=F64)[:, places] / rows
    return Summary(bool(findings[..., 1].all()), means)


def _refusal(view: View, name: str, set: int, row: int) -> ValueError:
    nearby = filled(Input(view[set, row : row + 1000])).astype(F64)
    unit = int(np.argmin((nearby[0] >= 0) & (nearby[0] <= 1)))
    value = float(nearby[0, unit])
    if np.isnan(value):
        hint = "Fill in or drop the missing values first."
    elif 1.5 < np.nanmax(nearby) <= 255 and np.nanmin(nearby) >= 0 and (np.nanmax(nearby) > 100 or view.dtype == "u1"):
        hint = f"These look like 0-255 pixels: pass {name} / 255, or {name} > 127."
    elif value == -1:
        hint = f"For units of -1 and 1, pass ({name} + 1) / 2."
    else:
        hint = "Scale, clip or threshold them first."
    machine = f"machine {set}, " if view.shape[0] > 1 else ""
    shown = "NaN" if np.isnan(value) else repr(value).removesuffix(".0")
    return ValueError(f"{name} must lie in [0, 1], but {machine}row {row} has {shown} in column {unit}. {hint}")


def block_bytes(sizes: Sizes, *, binary: bool) -> int:
    return sizes.bits_length(sizes.visible) if binary else sizes.reals_length(sizes.visible) * sizes.type.itemsize


def repack(
    queue: Queue, view: View, sizes: Sizes, batches: range, epochs: range, seed: int | None, *, binary: bool
) -> dict[str, Any]:
    """Those batches of each epoch, which a `seed` shuffles. Returns the arguments of `Products.data`."""
    sets, target, blocks = view.shape[0], queue.target, len(epochs) * len(batches)
    data = allocate(queue, sets * blocks * block_bytes(sizes, binary=binary), U8)
    lanes = 8 if target.is_cpu else min(128, target.max_lanes)
    team_size, rows = 1 if sizes.visible < 64 else 8, sets * blocks * sizes.batch
    source, args = _source(view)
    args |= {"data": data, "repacked_rows": rows, "blocks": blocks, "batches": len(batches)}
    args |= {"first_batch": batches.start, "first_epoch": epochs.start, "seed": seed}
    groups = min(ceil_div(rows * team_size, lanes), 16 * target.units)
    spec = repack_kernel, lanes, sizes, source, team_size, binary, seed is not None
    queue.launch(spec, groups, args, work=rows * (10.0 * sizes.visible + 300))
    return {"data": data, "data_stride": blocks if sets > 1 else 0}
