"""From arrays that are at hand to their results, with NumPy's warnings."""

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

import numpy as np

from ..._arrays import BFLOAT16, Call, Input, View, replays, to_numpy
from ..._arrays.kinds import NUMPY
from ..._arrays.narrowing import Slices
from ..._arrays.transfer import Work
from ..._arrays.view import noting_reads
from ..._backends import Device
from ..._lang import F32, F64
from ..arguments.checking import checked_recording
from ..arguments.keywords import NO_KEYWORDS, Keywords, with_keywords
from ..arguments.prepare import Options, job_for, native
from ..arguments.recording import Argument
from ..kernels.mixed import mixture_of, own_forms
from ..kernels.sources import Elements, Function
from ..maths.statistic import EMPTY
from ..run import whole_slices
from ..run.groups import Groups
from ..run.job import Job
from ..run.pieces import reduce_on_device, reduce_through_device

Where = str | Device | None
# What a slice without values causes. A Dask chunk does not warn, and its part of a longer slice raises nothing either.
Tells = Literal["all", "errors", "nothing"]

# NumPy's words, which callers' filters already match.
_WARNINGS = {
    "mean": "Mean of empty slice",
    **dict.fromkeys(["var", "std"], "Degrees of freedom <= 0 for slice"),
    **dict.fromkeys(["min", "max", "median", "quantile"], "All-NaN slice encountered"),
}


def of_array(
    operation: str,
    a: Any,
    options: Options,
    device: Where,
    keywords: Keywords = NO_KEYWORDS,
    tells: Tells = "all",
    key: Hashable = None,
) -> dict[str, Any]:
    """A call that can neither warn nor fail is remembered under its `key`, if it has one."""
    call = Call(a, device)
    view, mask = call.take(a, "a")
    slices = functools.partial(_slices, view.shape, options[0], keywords, operation.endswith(("var", "std")))
    if options[2] is not None and options[2] == F32 and (narrow := call.in_float32(view, slices)) is not view:
        view, key = narrow, None
    source, views = Elements((view.dtype,), mask is not None), [view] if mask is None else [view, mask]
    source, views = with_keywords(call, operation, source, views, options[0], keywords)
    labels = None if keywords.groups is None else len(keywords.groups.labels)
    job = job_for(operation, source, view.shape, options, call.kind.queue is None, keywords.q, labels)
    views = _as_pairs(job, *views) if job.is_complex else views
    is_plain = not (job.statistic.flags_empty or job.is_complex) and view.size > 0 and job.length > job.ddof
    with noting_reads() as reads:
        results = _run(call, job, views, tells, groups=keywords.groups, records=key is not None and is_plain)
    replays.remember(key, call, [view.memory], reads)
    return results


def _slices(shape: tuple[int, ...], axis: Any, keywords: Keywords, is_centred: bool) -> Slices:
    axes = range(len(shape)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, len(shape))
    return Slices(axes, None if keywords.groups is None else keywords.groups.codes, is_centred)


def _as_pairs(job: Job, view: View, *rest: View) -> list[View]:
    """Real and imaginary parts along a last axis. To skip NaN, each part also needs a view of the other."""
    strides = tuple(2 * stride for stride in view.strides)
    parts = View(view.memory, job.source.dtypes[0], job.shape, (*strides, 1), view.queue)
    others = [parts.restride(job.shape, (*strides, -1), 1)] if job.statistic.skips_nan else []
    return [parts, *others, *(each.restride(job.shape, (*each.strides, 0)) for each in rest)]


def of_function(
    operation: str,
    function: Callable[..., Any],
    arrays: Sequence[Any],
    options: Options,
    device: Where,
    keywords: Keywords = NO_KEYWORDS,
    tells: Tells = "all",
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
    if type_ == F32:
        slices = functools.partial(_slices, shape, options[0], keywords, True)
        operands = [
            Input(call.in_float32(view.broadcast(shape), slices) if view.dtype.kind == "f" else view, mask)
            for view, mask in operands
        ]
    masks = [mask for _, mask in operands if mask is not None]
    dtypes = tuple(view.dtype for view, _ in operands)
    mixture = mixture_of(trace.expression, dtypes, trace.given, type_)
    traced = Function(trace.expression, len(inputs), type_, trace.result.is_truth, mixture)
    views = [view.broadcast(shape) for view in (*(view for view, _ in operands), *masks)]
    source, views = with_keywords(call, operation, Elements(dtypes, len(masks), traced), views, options[0], keywords)
    job = job_for(operation, source, shape, options, call.kind.queue is None)
    with np.errstate(over="ignore"):
        if mixture is None:
            captured = np.array(trace.numbers, type_)
        else:
            captured = np.array(own_forms(trace.expression, trace.given) + trace.numbers, mixture.widest)
    return _run(call, job, views, tells, captured if job.source.has_numbers else None)


def _function_type(operands: Sequence[Input], dtype: np.dtype | None) -> np.dtype:
    if dtype is None or dtype.kind != "f":
        dtype = np.result_type(*(F32 if view.dtype == BFLOAT16 else view.dtype for view, _ in operands))
    return F32 if dtype.kind == "f" and dtype.itemsize <= 4 else F64


def _run(
    call: Call,
    job: Job,
    views: list[View],
    tells: Tells,
    captured: np.ndarray | None = None,
    groups: Groups | None = None,
    records: bool = False,
) -> dict[str, Any]:
    nbytes = job.nbytes if job.source.function is None else sum(view.distinct_bytes for view in views)
    device = call.choose(job.work, nbytes, float64=job.needs_float64)
    numbers = []
    if captured is not None:
        with (call.is_queued and call.kind.queue) or device._queue() as queue:
            numbers.append(queue.place(captured))
    is_whole = job.statistic.is_selection or groups is not None
    if call.is_queued or device._target.is_cpu:
        work: Work = functools.partial(reduce_on_device, job, numbers)
        work = functools.partial(whole_slices.on_device, job, groups) if is_whole else work
        results = call.compute(views, job.outputs, work, records=records)
    elif is_whole:
        results = whole_slices.through_device(job, groups, device._queue(), views)
    else:
        results = reduce_through_device(job, numbers, device._queue(), views)
    if job.statistic.flags_empty:
        empty = to_numpy(results.pop(EMPTY))[(..., 0) if job.is_complex else ...]
        if job.source.masks and call.kind is NUMPY:
            return call.deliver(results) | _masked(results, empty)
        if tells != "nothing":
            refuse_empty(job.statistic.name, job.statistic.element, job.source.has_where, empty)
        lacks_values = bool(empty.any())
    else:
        lacks_values = job.length <= job.ddof and call.kind.queue is None
    if lacks_values and job.statistic.name in _WARNINGS and tells == "all":
        warnings.warn(_WARNINGS[job.statistic.name], RuntimeWarning, stacklevel=5)
    return call.deliver(results)


def refuse_empty(name: str, element: np.dtype, has_where: bool, is_empty: np.ndarray) -> None:
    """Positions and integers have no NaN to stand for the result of no values."""
    is_positional = name.startswith("arg")
    if (
        is_positional or (has_where and name in ("min", "max", "summarize") and element.kind != "f")
    ) and is_empty.any():
        place = tuple(map(int, np.argwhere(is_empty)[0]))
        at = f" at {place}" * bool(place)
        if not has_where:
            raise ValueError(f"All-NaN slice encountered{at}: it has no position to give.")
        lack = "it has no position to give" if is_positional else f"{element} has no NaN. Convert the array to floats"
        raise ValueError(f"where leaves no value in the slice{at}: {lack}.")


def _masked(results: dict[str, Any], empty: np.ndarray) -> dict[str, Any]:
    return {name: np.ma.masked_array(result, empty.copy())[()] for name, result in results.items() if name != "count"}
