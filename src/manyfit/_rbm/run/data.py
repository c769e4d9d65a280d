"""A user's rows: their shape, and one pass that checks them where they lie."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays import Call, View
from ..._arrays.access import decode, storage_type
from ..._arrays.checks import LARGEST_COUNT
from ..._arrays.intake import Input, filled
from ..._backends import Device, Queue, cpu_device
from ..._lang import BOOL, F32, F64, I32, I64, Team, Value, Var
from ..._sizes import ceil_div
from .state import State

_NONE = 2**31 - 1  # no row is bad
_GROUPS_PER_UNIT = 16


class Source(NamedTuple):
    """How a kernel reads `source`, an array of (sets, rows, units). There is a set for each machine, or one for all."""

    dtype: np.dtype
    is_dense: bool  # along the units

    @staticmethod
    def of(view: View) -> Source:
        return Source(view.dtype, view.strides[2] == 1)

    @staticmethod
    def arguments(view: View) -> dict[str, Any]:
        names = "set_stride", "row_stride", "unit_stride"
        return {"source": view.memory, "rows": view.shape[1], **dict(zip(names, view.strides, strict=True))}

    def read(self, set: Value, row: Value, unit: Value) -> Value:
        """In its own type, but a truth value as an integer."""
        start = set * lang.scalar("set_stride", I64) + row * lang.scalar("row_stride", I64)
        index = start + (unit if self.is_dense else unit * lang.scalar("unit_stride", I64))
        value = decode(lang.buffer("source", storage_type(self.dtype))[index], self.dtype)
        return value.to(I32) if value.type == BOOL else value


class Survey(NamedTuple):
    is_binary: bool
    means: np.ndarray | None  # (sets, units), if they were asked for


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
    if len(shape) > 1 and shape[-2] > LARGEST_COUNT:
        raise ValueError(f"{name} has {shape[-2]:,} rows; pass at most {LARGEST_COUNT:,} at a time.")
    return view.broadcast((1,) * (3 - len(shape)) + shape), state.lead + shape[-2:-1]


def readable_by(device: Device, view: View) -> View:
    """`view` on the device or on the host, in a type that the device has."""
    if view.dtype.kind == "f" and view.dtype.itemsize == 8 and not device._target.has_float64:
        return View.of(view.numpy().astype(F32))
    return view if view.queue is None or view.queue.device is device else View.of(view.numpy())


def _survey_kernel(source: Source, type: lang.Type, is_narrow: bool) -> None:
    """A group walks down some rows of neighbouring units. The last group across overlaps the one before it."""
    team, units, rows, span = Team(), *(lang.scalar(name, I32) for name in ("units", "rows", "span"))
    across, down = (units + team.size - 1) // team.size, (rows - 1) // span + 1
    set, first = lang.group() // (across * down), lang.group() // across % down * span
    unit = lang.minimum(lang.group() % across * team.size, units - team.size) + team.lane
    unit = lang.minimum(team.lane, units - 1) if is_narrow else unit
    total, first_bad, is_grey = Var(0, type), Var(_NONE, I32), Var(False, BOOL)
    for row in lang.count(first, first + lang.minimum(span, rows - first), unroll=4):
        value = source.read(set, row, unit)
        first_bad.value = lang.select((value >= 0) & (value <= 1), first_bad.value, lang.minimum(first_bad.value, row))
        is_grey.value |= (value != 0) & (value != 1)
        total.value += value.to(type)
    lang.buffer("sums", type)[lang.group().to(I64) * team.size + team.lane] = total.value
    findings = team.reduce_each([first_bad.value, (~is_grey.value).to(I32)], lang.minimum)
    with lang.when(team.is_leader):
        for k, finding in enumerate(findings):
            lang.buffer("findings", I32)[lang.group() * 2 + k] = finding


def survey(view: View, name: str, type: lang.Type, *, wants_means: bool = False) -> Survey:
    """Raises ValueError, with the first offending row, unless every value lies in [0, 1]."""
    sets, rows, units = view.shape
    if not rows:
        return Survey(True, None)
    queue: Queue = view.queue or cpu_device()._queue()
    lanes = 16 if queue.target.is_cpu else min(128 if units >= 128 else 32, queue.target.max_lanes)
    across = ceil_div(units, lanes)
    span = max(32, ceil_div(rows, ceil_div(queue.target.units * _GROUPS_PER_UNIT, sets * across)))
    findings = np.empty((sets, ceil_div(rows, span) * across, 2), I32)
    groups, means = findings.size // 2, None
    with queue:
        results = {"findings": queue.allocate(findings.nbytes), "sums": queue.allocate(groups * lanes * type.itemsize)}
        args = {**Source.arguments(view), **results, "units": units, "span": span}
        queue.launch((_survey_kernel, lanes, Source.of(view), type, units < lanes), groups, args, work=8.0 * view.size)
        queue.read(findings, results["findings"])
        first_bad = findings[..., 0].min(axis=1)
        if (first_bad < _NONE).any():
            set = int(np.argmax(first_bad < _NONE))
            raise _refusal(view, name, set, int(first_bad[set]))
        if wants_means:
            queue.read(sums := np.empty((sets, groups // (sets * across), across * lanes), type), results["sums"])
            places = np.arange(units)
            places[(across - 1) * lanes :] += across * lanes - max(units, lanes)
            means = sums.sum(axis=1, dtype=F64)[:, places] / rows
    return Survey(bool(findings[..., 1].all()), means)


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
