"""`ndimage.map_coordinates`: splines on a grid of whole numbers, such as a measured point-spread function.

Where each coordinate moves by whole steps along one axis of the points, all points have the same weights. Then the
spline is a short filter along each axis in turn.
"""

import functools
import importlib
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...refusals import TraceError
from ...stand_ins import Traced
from ..algebra import known_parts, linear_in, with_tables
from ..loops import entry
from ..stand_ins import Recorder, axes_of, static, stored
from .arrays import Rules, extended, in_shape
from .convolutions import MODES, _check_output
from .interpolation import basis, weighted
from .reductions import by_matrix

_MARGIN = 12  # that SciPy adds before it filters, where a mode has no exact boundary condition
_LONGEST_STEP = 4


def _coefficients(r: Recorder, input: Any, order: int, mode: str, cval: Any, prefilter: bool) -> tuple[Any, int]:
    """And the index of the input's first entry among them. Unless the mode is periodic, their ends may be repeated."""
    ndimage, real = importlib.import_module("scipy.ndimage"), r.real_or_none(input)
    table, filters = r.lift(input) if real is None else real.astype(float), prefilter and order > 1
    fill = {"mode": "constant", "constant_values": cval} if mode == "grid-constant" else {"mode": "edge"}
    margin = _MARGIN * (filters and mode in ("nearest", "grid-constant"))
    table = np.pad(table, margin, **fill) if margin else table  # type: ignore[call-overload]
    for axis in range(table.ndim * filters):
        along = functools.partial(ndimage.spline_filter1d, order=order, mode=mode)
        table = by_matrix(r, functools.partial(along, axis=0), table, axis) if real is None else along(table, axis=axis)
    if mode in ("constant", "grid-constant"):
        table, margin = (
            np.pad(table, order + 1, **({"mode": "reflect"} if mode == "constant" else fill)),
            margin + order + 1,
        )  # type: ignore[call-overload]
    return stored(r.lift(table)), margin


def _as_grid(r: Recorder, coordinates: Sequence[Traced]) -> list[Traced]:
    """A row of points in two axes, if it is a flattened grid."""
    g, shape = r.graph, coordinates[0].shape
    if len(shape) == 1 and len(coordinates) > 1:
        parts = known_parts(g, [each.place for each in coordinates])
        arrays = [a for k in parts if (a := r.constant(Traced(r, k, shape))) is not None]
        for width in (width for width in range(2, shape[0] // 2 + 1) if shape[0] % width == 0):
            grids = [a.reshape(-1, width) for a in arrays]
            if all((a == a[:1]).all() or (a == a[:, :1]).all() for a in grids):
                coordinates = [each.reshape(-1, width) for each in coordinates]
                break
    return [Traced(r, with_tables(g, [each.place])[0], each.shape) for each in coordinates]


def _whole_steps(r: Recorder, coordinates: Sequence[Traced]) -> list[tuple[Traced, int, int, int]] | None:
    """For each coordinate its least value, its step, and the axis variable and length along which it moves."""
    g, found = r.graph, []
    for each in coordinates:
        axis, *others = g.axes_in(each.place) or [g.whole(0)]
        line = None if others else linear_in(g, each.place, axis)
        step, count = g.constant(line[1]) if line else math.nan, g.extent(axis)
        if line is None or step not in range(-_LONGEST_STEP, _LONGEST_STEP + 1):
            return None
        found.append((Traced(r, line[0], ()) + min(step, 0) * (count - 1), int(step), axis, count))
    moving = [axis for _, _, axis, count in found if count > 1]
    return found if moving and len(set(moving)) == len(moving) else None


def _map_coordinates(
    r: Recorder, input: Any, coordinates: Any, output: Any = None, order: int = 3, mode: str = "constant",
    cval: Any = 0.0, prefilter: bool = True,
) -> Any:  # fmt: skip
    _check_output(output)
    dtype = np.dtype(getattr(input, "dtype", float) if output is None else output)
    if dtype.kind != "f" or mode == "wrap":
        raise TraceError('it interpolates an array of integers, or in the mode "wrap". Use floats, and "grid-wrap".')
    r.computes_in(dtype)
    g, lengths, given = r.graph, static(np.shape(r.gathered(input))), list(r.lift(coordinates))
    table, margin = _coefficients(r, input, order, mode, cval, prefilter)
    xs = _as_grid(r, [each + margin for each in given])

    def cell(x: Traced) -> tuple[Traced, list[Any]]:
        whole = np.floor(x if order % 2 else x + 0.5)
        return r.apply("integer", whole) - order // 2, basis(lambda j: j - 0.5 * (order % 2 == 0), order, x - whole)

    def read(indices: Sequence[Traced]) -> Traced:
        beyond = "edge" if mode in ("constant", "grid-constant") else MODES[mode]
        return entry(table, [extended(r, each.place, n, beyond) for each, n in zip(indices, table.shape, strict=True)])

    if (steps := _whole_steps(r, xs)) is None:
        firsts, weights = zip(*map(cell, xs), strict=True)
        found = weighted(lambda taps: read(list(map(operator.add, firsts, taps))), weights)
    else:
        firsts, weights = zip(*(cell(least) for least, *_ in steps), strict=True)
        shape = tuple(abs(step) * (count - 1) + order + 1 for _, step, _, count in steps)
        window = Traced(
            r, read([first + Traced(r, k, ()) for first, k in zip(firsts, axes_of(g, shape), strict=True)]).place, shape
        )
        for turn, k in enumerate(sorted(range(len(steps)), key=lambda k: steps[k][3] > 1)):
            (_, step, _, count), is_filtered = steps[k], any(steps[j][3] == 1 for j in range(len(steps)))
            window = stored(window, "cached") if count > 1 and (turn or is_filtered) else window
            cuts = [
                (slice(None),) * k + (slice(j, j + abs(step) * (count - 1) + 1, abs(step) or 1),)
                for j in range(order + 1)
            ]
            window = functools.reduce(operator.add, (w * window[cut] for w, cut in zip(weights[k], cuts, strict=True)))
        found = entry(
            window, [axis if step >= 0 else g.sum((-1, axis), plus=count - 1) for _, step, axis, count in steps]
        )
    found = in_shape(found, xs[0].shape).reshape(given[0].shape)
    for x, length in zip(given, lengths, strict=True) if mode == "constant" else ():
        found = np.where((x < 0) | (x > length - 1), cval, found)
    return found.copy()


def _shift(r: Recorder, input: Any, shift: Any, *args: Any, **options: Any) -> Any:
    shape = static(np.shape(r.gathered(input)))
    moved = [
        grid - by for grid, by in zip(np.indices(shape, float), in_shape(r.lift(shift), (len(shape),)), strict=True)
    ]
    return _map_coordinates(r, input, moved, *args, **options)


RULES: Rules = {"scipy.ndimage": {"map_coordinates": _map_coordinates, "shift": _shift}}
