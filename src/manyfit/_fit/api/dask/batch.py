"""Fits of Dask arrays: each chunk of the batch is one local call."""

import contextlib
import functools
import uuid
from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np

from ...._backends import find
from ...._backends.threads import as_one_task, fork_safe_lock
from ...._trace import TraceError
from ...arguments.axes import Axes, axes_of
from ...arguments.curves import axes_of_y
from ...arguments.prepare import prepare
from ...results.dask import LazyFitResult
from ...results.result import FitResult
from ...results.statuses import warn_of_slowness
from ...run.job import Job
from ..local import fit_at_hand, fit_locally, fitted, result_of
from .spanning import fit_across_chunks
from .split import Cut, Splitter, computed, each_leaf, filled, has_known_shape, in_chunks, stack_shape

_MOST_PREDICTORS = 64  # rows of an x that may be SciPy's (k, n) array
_calling = fork_safe_lock()  # a user's function may keep buffers, or use a library, that threads cannot share


def _trial(split: Splitter, data_axes: Axes) -> tuple[FitResult, str | None, Job]:
    """A corner of the batch, with every fit skipped: that checks the call and shows its result, but reads no chunk.

    Also returns why the call is slow, if it is, and its job. A model is `tried` on the host only if its arguments are
    at hand.
    """

    def corner(cut: Cut) -> Any:
        shape = [
            min(n, 2) if k < len(cut.axes) and cut.axes[k] not in data_axes.of_points else n
            for k, n in enumerate(cut.array.shape)
        ]
        if isinstance(cut.array, da.Array):
            return np.broadcast_to(np.array(cut.stand_in, cut.array.dtype if cut.stand_in == 1 else float), shape)
        return cut.array[tuple(map(slice, shape))]

    given = filled(split.template, list(map(corner, split.cuts))) | {"where": False, "device": "cpu"}
    job, posed = prepare(given | {"tried": not any(isinstance(cut.array, da.Array) for cut in split.cuts[1:])})
    return result_of(posed, fitted(job, posed, given)), posed.slowness, job


def _prepared(arguments: Mapping[str, Any], main: str, data_axes: Axes) -> tuple[Splitter, FitResult, str | None, Job]:
    """As in a local call, an x with more axes than the points holds several predictors if the model can unpack it."""
    along, shape = data_axes.of_batch, stack_shape(arguments)
    called_by_rows = None
    if len(shape) > len(data_axes.of_points) and shape[0] <= _MOST_PREDICTORS:
        with contextlib.suppress(Exception):
            split = Splitter({**arguments, "x": tuple(arguments["x"])}, main, data_axes, along)
            trial, slowness, job = _trial(split, data_axes)
            if trial._curve is not None and trial._curve.source["x"] in ("host", "curve"):
                called_by_rows = split, trial, slowness, job
            elif trial._curve is not None and trial._curve.source["x"] != "real":
                return split, trial, slowness, job
    try:
        split = Splitter(arguments, main, data_axes, along)
        return split, *_trial(split, data_axes)
    except Exception:
        if called_by_rows is None:
            raise
        return called_by_rows


def _fit_chunk(template: Mapping[str, Any], record: np.dtype, *blocks: Any) -> np.ndarray:
    def bare(block: Any) -> Any:
        return bare(block[0]) if isinstance(block, list) else block  # Dask nests a list for each axis that is used up

    with as_one_task(), _calling if template.get("route") == "host" else contextlib.nullcontext():
        arrays = fit_locally(filled(template, list(map(bare, blocks))))._arrays()
    packed = np.empty(np.shape(arrays["status"]), record)
    for name, array in arrays.items():
        packed[name] = array
    return packed


def _whole_fits(data: da.Array, batch_axes: tuple[int, ...]) -> da.Array:
    """Each chunk must hold all of its fits' points. If they are gathered, fewer fits go into a chunk."""
    if all(blocks == 1 for axis, blocks in enumerate(data.numblocks) if axis not in batch_axes):
        return data
    return data.rechunk(tuple("auto" if axis in batch_axes else -1 for axis in range(data.ndim)))


def _checked(arguments: Mapping[str, Any], main: str) -> tuple[dict[str, Any], Axes]:
    data, device = has_known_shape(arguments[main], main), arguments["device"]
    if arguments.get("groups") is not None:
        raise ValueError(f"groups needs all its points at once, but {main} is a Dask array. Pass {main}.compute().")
    if main == "y":
        data_axes = axes_of_y(arguments, data.shape)
    else:
        is_flat = data.dtype.kind == "c" or main == "neighbors"
        data_axes = axes_of("points[..., 0]", data.shape if is_flat else data.shape[:-1], -1)
    return {
        **arguments,
        "device": device if device is None or isinstance(device, str) else find(device).name,
    }, data_axes


def fit_lazily(arguments: Mapping[str, Any], main: str) -> FitResult:
    """`main` names the data."""
    (arguments, data_axes), data = _checked(arguments, main), arguments[main]
    if not data_axes.batch and any(data.numblocks[axis] > 1 for axis in data_axes.of_points):
        with contextlib.suppress(TraceError):
            return fit_across_chunks({**arguments, "route": "compiled"}, main, data_axes)
        return fit_at_hand(each_leaf(arguments, computed))  # a model that is called sees all points at once
    return fit_by_chunks(arguments, main)[0]


def fit_by_chunks(given: Mapping[str, Any], main: str) -> tuple[FitResult, Job]:
    """With each fit in one chunk. The job is that of a corner of the batch."""
    arguments, data_axes = _checked(given, main)
    batch_axes = data_axes.of_batch
    arguments[main] = data = _whole_fits(arguments[main], batch_axes)
    split, trial, slowness, job = _prepared(arguments, main, data_axes)
    warn_of_slowness(None if given.get("is_repeated") else slowness)
    template = split.template if trial.compiled else split.template | {"route": "host"}
    fields = {name: np.asarray(array) for name, array in trial._arrays().items()}
    record = np.dtype([(name, a.dtype, a.shape[len(batch_axes) :]) for name, a in fields.items()], align=True)
    pairs = []
    for number, cut in enumerate(split.cuts):
        index = (*cut.axes, *[-1 - number] * (cut.array.ndim - len(cut.axes)))
        chunks = tuple(
            data.chunks[axis] if axis in batch_axes and n > 1 else -1
            for axis, n in zip(index, cut.array.shape, strict=True)
        )
        pairs += [in_chunks(cut.array, chunks), index]
    packed = da.blockwise(
        functools.partial(_fit_chunk, template, record),
        batch_axes,
        *pairs,
        name=f"manyfit-fit-{uuid.uuid4().hex}",
        meta=np.empty((0,) * len(batch_axes), record),
        align_arrays=False,
    )
    arrays = {name: packed[name] for name in fields}
    return LazyFitResult(trial.names, arrays, arguments["device"] or "dask", None, trial._curve), job
