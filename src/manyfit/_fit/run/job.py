"""A call's fits as the runner takes them, and how their arrays lie in memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import fold_axes
from ..._arrays.access import compiled_stride
from ..._arrays.view import Shape
from ..arguments.groups import Grouping
from ..kernels.spec import Attempt, Column, Layout, Options, OutputSpec


class Job(NamedTuple):
    """A call's fits, apart from its arrays. Those are, in order: a column for each role, the tables, and `where`."""

    attempts: tuple[Attempt, ...]
    roles: tuple[str, ...]
    tables: int
    has_where: bool
    batch: Shape
    options: Options
    draws: np.ndarray | None  # a row of numbers in [0, 1) for each start, if there are several
    numbers: list[float]
    wanted: OutputSpec
    settings: Mapping[str, Any]  # tol, max_iter, absolute_sigma and f_scale
    grouping: Grouping | None


@functools.lru_cache(256)
def lay_out(
    roles: tuple[str, ...],
    arrays: tuple[tuple[np.dtype, Shape], ...],
    shape: Shape,
    batch_axes: int,
    tables: int,
    ragged: bool,
    permuted: bool,
) -> tuple[Layout, dict[str, int], tuple[str, ...], bool]:
    """The layout, its run-time numbers, each array's name, and whether a fit's points are neighbours in memory."""
    names = (*(f"column{k}" for k in range(len(roles))), *(f"table{k}" for k in range(tables)), "where")
    batch, batch_steps = fold_axes(shape[:batch_axes], [strides[:batch_axes] for _, strides in arrays])
    points, point_steps = fold_axes(shape[batch_axes:], [strides[batch_axes:] for _, strides in arrays[: len(roles)]])
    args = {"points": math.prod(points)}
    args |= {f"batch{axis}": n for axis, n in enumerate(batch)} | {f"points{axis}": n for axis, n in enumerate(points)}
    for name, (_, strides), steps in zip(names, arrays, batch_steps, strict=False):
        args |= {f"{name}_batch{axis}": step for axis, step in enumerate(steps)} | {
            f"{name}_step": strides[-1] if strides else 0
        }
    columns, is_adjacent = [], True
    for name, role, (dtype, _), across, along in zip(names, roles, arrays, batch_steps, point_steps, strict=False):
        args |= {f"{name}_step{axis}": step for axis, step in enumerate(along)}
        columns.append(Column(role, dtype, ragged or any(across), tuple(map(compiled_stride, along))))
        is_adjacent &= not 0 < abs(across[-1]) < min(map(abs, along))
    table_types = tuple(dtype for dtype, _ in arrays[len(roles) : len(roles) + tables])
    return Layout(tuple(columns), table_types, len(batch), ragged, permuted), args, names, is_adjacent


def as_type(numbers: list[float], type: np.dtype) -> list[float]:
    if type.itemsize == 8:
        return numbers
    with np.errstate(over="ignore"):  # the fit then fails in float32, and is redone
        return np.array(numbers, type).tolist()
