"""From arrays that are at hand to their results, with NumPy's warnings."""

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..._arrays import BFLOAT16, Call, Input, View, replays, to_numpy
from ..._arrays.kinds import NUMPY
from ..._arrays.view import noting_reads
from ..._backends import Device
from ..._lang import F32, F64
from ..arguments.checking import checked_recording
from ..arguments.prepare import Options, job_for, native
from ..arguments.recording import Argument
from ..kernels.mixed import mixture_of, own_forms
from ..kernels.sources import Elements, Function
from ..maths.statistic import EMPTY
from ..run.job import Job
from ..run.pieces import reduce_on_device, reduce_through_device

Where = str | Device | None

# NumPy's words, which callers' filters already match.
_WARNINGS = {
    "mean": "Mean of empty slice",
    **dict.fromkeys(["var", "std"], "Degrees of freedom <= 0 for slice"),
    **dict.fromkeys(["min", "max"], "All-NaN slice encountered"),
}


def of_array(
    operation: str, a: Any, options: Options, device: Where, quiet: bool = False, key: Hashable = None
) -> dict[str, Any]:
    """If `quiet`, a slice without values neither warns nor raises: it is only a chunk's part of a longer one.

    A call that can neither warn nor fail is remembered under its `key`, if it has one.
    """
    call = Call(a, device)
    view, mask = call.take(a, "a")
    job = job_for(operation, Elements((view.dtype,), mask is not None), view.shape, options, call.kind.queue is None)
    views = _as_pairs(job, view, mask) if job.is_complex else [view] if mask is None else [view, mask]
    is_plain = not (job.statistic.flags_empty or job.is_complex) and view.size > 0 and job.length > job.ddof
    with noting_reads() as reads:
        results = _run(call, job, views, quiet, records=key is not None and is_plain)
    replays.remember(key, call, [view.memory], reads)
    return results


def _as_pairs(job: Job, view: View, mask: View | None) -> list[View]:
    """Real and imaginary parts along a last axis. To skip NaN, each part also needs a view of the other."""
    strides = tuple(2 * stride for stride in view.strides)
    parts = View(view.memory, job.source.dtypes[0], job.shape, (*strides, 1), view.queue)
    others = [parts.restride(job.shape, (*strides, -1), 1)] if job.statistic.skips_nan else []
    return [parts, *others, *([] if mask is None else [mask.restride(job.shape, (*mask.strides, 0))])]


def of_function(
    operation: str,
    function: Callable[..., Any],
    arrays: Sequence[Any],
    options: Options,
    device: Where,
    quiet: bool = False,
    counts: bool = False,
) -> dict[str, Any]:
    """With `counts`, what is reduced is whether the function has a value that is not NaN."""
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
    type_ = _function_type(operands, options[2])
    masks = [mask for _, mask in operands if mask is not None]
    dtypes = tuple(view.dtype for view, _ in operands)
    mixture = mixture_of(trace.expression, dtypes, trace.given, type_)
    traced = Function(trace.expression, len(inputs), type_, trace.result.is_truth, mixture)
    job = job_for(operation, Elements(dtypes, len(masks), traced), shape, options, call.kind.queue is None)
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


def _run(
    call: Call, job: Job, views: list[View], quiet: bool, captured: np.ndarray | None = None, records: bool = False
) -> dict[str, Any]:
    nbytes = job.nbytes if job.source.function is None else sum(view.distinct_bytes for view in views)
    device = call.choose(job.work, nbytes, float64=job.needs_float64)
    numbers = []
    if captured is not None:
        with (call.is_queued and call.kind.queue) or device._queue() as queue:
            numbers.append(queue.place(captured))
    if call.is_queued or device._target.is_cpu:
        results = call.compute(views, job.outputs, functools.partial(reduce_on_device, job, numbers), records=records)
    else:
        results = reduce_through_device(job, numbers, device._queue(), views)
    if job.statistic.flags_empty:
        empty = to_numpy(results.pop(EMPTY))[(..., 0) if job.is_complex else ...]
        if job.source.masks and call.kind is NUMPY:
            return call.deliver(results) | _masked(results, empty)
        if job.statistic.is_positional and empty.any() and not quiet:
            place = tuple(map(int, np.argwhere(empty)[0]))
            raise ValueError(f"All-NaN slice encountered{f' at {place}' * bool(place)}: it has no position to give.")
        lacks_values = bool(empty.any())
    else:
        lacks_values = job.length <= job.ddof and call.kind.queue is None
    if lacks_values and job.statistic.name in _WARNINGS and not quiet:
        warnings.warn(_WARNINGS[job.statistic.name], RuntimeWarning, stacklevel=5)
    return call.deliver(results)


def _masked(results: dict[str, Any], empty: np.ndarray) -> dict[str, Any]:
    return {name: np.ma.masked_array(result, empty.copy())[()] for name, result in results.items() if name != "count"}
