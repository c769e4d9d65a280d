"""From a call's arrays to its results, with NumPy's warnings."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays import BFLOAT16, Call, Input, View, to_numpy
from ..._arrays.kinds import NUMPY, is_from, kind_of
from ..._backends import Device, requested
from ..._lang import F32, F64
from ..arguments.checking import checked_recording
from ..arguments.labels import check_labels
from ..arguments.prepare import checked_axes, checked_ddof, checked_dtype, job_for, native
from ..arguments.recording import Argument
from ..kernels.mixed import mixture_of, own_forms
from ..kernels.sources import Function
from ..maths.statistic import VACANT
from ..plan.choice import VECTOR_BYTES
from ..run.job import Job
from ..run.pieces import reduce_on_device, reduce_through_device
from . import warm

# NumPy's words, which callers' filters already match.
_WARNINGS = {
    "mean": "Mean of empty slice",
    **dict.fromkeys(["var", "std"], "Degrees of freedom <= 0 for slice"),
    **dict.fromkeys(["min", "max"], "All-NaN slice encountered"),
}


def reduce_array(
    operation: str,
    a: Any,
    axis: Any,
    keepdims: bool,
    device: str | Device | None,
    dtype: Any = None,
    ddof: float = 0,
    quiet: bool = False,
) -> dict[str, Any]:
    """If `quiet`, a slice without values neither warns nor raises: it is only a chunk's part of a longer one."""
    options = (
        checked_axes(axis),
        bool(keepdims),
        dtype if dtype is None else checked_dtype(dtype),
        ddof if type(ddof) is int else checked_ddof(ddof),
    )
    kind, key = kind_of(a), None
    if (glance := kind.fingerprint(a)) is not None:
        key = operation, options, glance[0], glance[1].address % VECTOR_BYTES, requested(device)
        if (again := warm.known.get(key)) is not None:
            return again.run(kind, glance[1])
    elif is_from(a, "dask.array", "Array"):
        from .dask import reduce_lazily

        return reduce_lazily(operation, None, [a], axis, keepdims, device, dtype, ddof)
    call = Call(a, device)
    view, mask = call.take(a, "a")
    job = job_for(operation, (view.dtype,), mask is not None, None, view.shape, *options, kind.queue is None)
    views = _as_pairs(job, view, mask) if job.is_complex else [view] if mask is None else [view, mask]
    results = _run(call, job, views, quiet)
    if key is not None and (call.device._target.is_cpu if kind.queue is None else call.is_queued):
        warm.remember(key, job, call.device._queue(), view)
    return results


def _as_pairs(job: Job, view: View, mask: View | None) -> list[View]:
    """Real and imaginary parts along a last axis. To skip NaN, each part also needs a view of the other."""
    strides = tuple(2 * stride for stride in view.strides)
    parts = View(view.memory, job.source.dtypes[0], job.shape, (*strides, 1), view.queue)
    others = [parts.restride(job.shape, (*strides, -1), 1)] if job.statistic.skips_nan else []
    return [parts, *others, *([] if mask is None else [mask.restride(job.shape, (*mask.strides, 0))])]


def reduce_function(
    operation: str,
    function: Callable[..., Any],
    arrays: Sequence[Any],
    axis: Any,
    keepdims: bool,
    device: str | Device | None,
    dtype: Any,
    ddof: float,
    quiet: bool = False,
    counts: bool = False,
) -> dict[str, Any]:
    """With `counts`, what is reduced is whether the function has a value that is not NaN."""
    check_labels(arrays)
    if any(is_from(array, "dask.array", "Array") for array in arrays):
        from .dask import reduce_lazily

        return reduce_lazily(operation, function, arrays, axis, keepdims, device, dtype, ddof)
    given = {k: array for k, array in enumerate(arrays) if type(array) not in (bool, int, float)}
    call = Call(next(iter(given.values()), None), device)
    inputs = {k: call.take(array, f"arrays[{k}]") for k, array in given.items()}
    if not inputs:
        raise TypeError("map_reduce needs an array after the function, as in map_reduce(np.square, a).")
    for k, (view, _) in inputs.items():
        if view.dtype.kind == "c":
            raise TypeError(f"arrays[{k}] is {view.dtype}; pass its real and imaginary parts as two arrays.")
    shapes = [view.shape for view, _ in inputs.values()]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"the arrays' shapes {', '.join(map(str, shapes))} do not broadcast together.") from None
    arguments = [
        Argument(inputs[k].view.shape, native(inputs[k].view.dtype)) if k in inputs else a for k, a in enumerate(arrays)
    ]
    trace = checked_recording(function, arguments, arrays)
    if counts:
        trace.mark_values()
    operands = [*inputs.values(), *(call.take(array, "an array that the function uses") for array in trace.arrays)]
    shape = np.broadcast_shapes(*shapes, trace.result.shape, *(view.shape for view, _ in operands))
    dtype = dtype if dtype is None else checked_dtype(dtype)
    type_ = _function_type(operands, dtype)
    masks = [mask for _, mask in operands if mask is not None]
    dtypes = tuple(view.dtype for view, _ in operands)
    mixture = mixture_of(trace.expression, dtypes, trace.given, type_)
    job = job_for(
        operation,
        dtypes,
        len(masks),
        Function(trace.expression, len(inputs), type_, trace.result.is_truth, mixture),
        shape,
        checked_axes(axis),
        bool(keepdims),
        dtype,
        checked_ddof(ddof),
        call.kind.queue is None,
    )
    views = [view.broadcast(shape) for view in (*(view for view, _ in operands), *masks)]
    with np.errstate(over="ignore"):
        if mixture is None:
            captured = np.array(trace.numbers, type_)
        else:
            captured = np.array(own_forms(trace.expression, trace.given) + trace.numbers, mixture.widest)
    return _run(call, job, views, quiet, captured if job.source.has_numbers else None)


def _function_type(operands: Sequence[Input], dtype: np.dtype | None) -> np.dtype:
    if dtype is None or dtype.kind != "f":
        dtype = np.result_type(*(F32 if view.dtype == BFLOAT16 else view.dtype for view, _ in operands))
    return F32 if dtype.kind == "f" and dtype.itemsize <= 4 else F64


def _run(call: Call, job: Job, views: list[View], quiet: bool, captured: np.ndarray | None = None) -> dict[str, Any]:
    nbytes = job.nbytes if job.source.function is None else sum(view.distinct_bytes for view in views)
    device = call.choose(job.work, nbytes, float64=job.needs_float64)
    numbers = []
    if captured is not None:
        with (call.is_queued and call.kind.queue) or device._queue() as queue:
            numbers.append(queue.place(captured))
    if call.is_queued or device._target.is_cpu:
        results = call.compute(views, job.outputs, functools.partial(reduce_on_device, job, numbers))
    else:
        results = reduce_through_device(job, numbers, device._queue(), views)
    if job.statistic.flags_vacant:
        vacant = to_numpy(results.pop(VACANT))[(..., 0) if job.is_complex else ...]
        if job.source.masks and call.kind is NUMPY:
            return call.deliver(results) | _masked(results, vacant)
        if job.statistic.is_positional and vacant.any() and not quiet:
            place = tuple(map(int, np.argwhere(vacant)[0]))
            raise ValueError(f"All-NaN slice encountered{f' at {place}' * bool(place)}: it has no position to give.")
        lacks_values = bool(vacant.any())
    else:
        lacks_values = job.length <= job.ddof and call.kind.queue is None
    if lacks_values and job.statistic.name in _WARNINGS and not quiet:
        warnings.warn(_WARNINGS[job.statistic.name], RuntimeWarning, stacklevel=4)
    return call.deliver(results)


def _masked(results: dict[str, Any], vacant: np.ndarray) -> dict[str, Any]:
    return {name: np.ma.masked_array(result, vacant.copy())[()] for name, result in results.items() if name != "count"}
