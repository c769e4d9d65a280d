"""A small fit that is called again, as in a loop written for SciPy. Checking and planning would outlast it many times.

The model is traced afresh, so nothing that it captures is stale; the rest of the first call is replayed. Whatever
is unusual about a replay, a failed fit included, sends the call the long way.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from .._backends import KernelSpec, Memory, cpu_device
from .._lang.traced import Recorder
from .binding import Binding
from .problem import SharedNumbers
from .request import runner
from .result import FitResult
from .runner import Run, as_type

_MOST_POINTS = 4096
_MOST_KEPT = 64
_SETTINGS = (
    "absolute_sigma",
    "loss",
    "f_scale",
    "axis",
    "starts",
    "covariance",
    "tol",
    "max_iter",
    "maxfev",
    "dtype",
    "device",
)
_REAL = (float, int, np.floating, np.integer)
_ABSENT = ("bounds", "fixed", "groups", "where", "progress")


class _Replay(NamedTuple):
    formula: Callable[..., Any] | None
    binding: Binding
    launch: tuple[KernelSpec, int, int]  # with its groups and on-chip bytes
    numbers: dict[str, Any]  # its arguments, but for memory
    outputs: dict[str, tuple[tuple[int, ...], np.dtype]]
    like: FitResult  # without arrays


_replays: dict[Hashable, _Replay] = {}


def key_of(arguments: Mapping[str, Any]) -> Hashable | None:
    """All that decides a call's plan; None unless it is a small, plain one."""
    if runner.get() is not None:  # a Dask chunk, whose job is run in another way
        return None
    model, x, y, p0, sigma = arguments["model"], arguments["x"], arguments["y"], arguments["p0"], arguments["sigma"]
    is_plain = type(model) is str or (type(model) is FunctionType and not vars(model))
    if not (is_plain and type(y) is np.ndarray and type(p0) in (tuple, list, np.ndarray)) or y.size > _MOST_POINTS:
        return None
    key = [
        model if type(model) is str else model.__code__,
        np.ndim(p0) if type(p0) is np.ndarray else 1,
        os.environ.get("MANYFIT_DEVICE"),
    ]
    for array in (y, x) if sigma is None else (y, x, sigma):
        if type(array) is not np.ndarray or not array.flags.aligned or array.dtype.char not in "fdlq":
            return None
        key += array.dtype, array.shape, array.strides
    for name in _ABSENT:
        if arguments[name] is not None:
            return None
    settings = tuple([arguments[name] for name in _SETTINGS])
    is_simple = {*map(type, settings)} <= {type(None), bool, int, float, str}
    return (
        (*key, *settings)
        if is_simple and key[1] == 1 and x.ndim == 1 and x.shape == y.shape[-1:] and arguments["axis"] == -1
        else None
    )


def remember(key: Hashable, result: FitResult, formula: Any, run: Run) -> None:
    """Keep a call that took one launch on the CPU, with nothing but its own arrays and a few numbers."""
    binding = result._curve and result._curve.binding
    if len(run.launches) != 1 or not binding or binding.arrays or len(binding.reads) != 1:
        return
    if len(binding.numbers) + len(result.names) > len(SharedNumbers.ARGUMENTS) or run._job.tables:
        return
    if len(_replays) >= _MOST_KEPT:
        _replays.clear()
    numbers = {name: value for name, value in run._args.items() if not isinstance(value, Memory)}
    outputs = {name: (array.shape, array.dtype) for name, array in result._arrays().items()}
    _replays[key] = _Replay(
        formula, binding, run.launches[0], numbers, outputs, FitResult(result.names, {}, "cpu", None, result._curve)
    )


def replayed(key: Hashable, arguments: Mapping[str, Any]) -> FitResult | None:
    replay, p0, x = _replays.get(key), arguments["p0"], arguments["x"]
    if replay is None or len(p0) != len(replay.like.names) or not all(isinstance(v, _REAL) for v in p0):
        return None
    recorder = Recorder()
    try:
        symbols = recorder.input(len(p0), x.shape), *map(recorder.input, range(len(p0)))
        traced = recorder.call(replay.formula or arguments["model"], *symbols)
        numbers = [*recorder.numbers, *map(float, p0)]
    except Exception:
        return None
    if (
        recorder.finish(traced) != replay.binding.expression
        or len(recorder.numbers) != len(replay.binding.numbers)
        or traced.shape not in ((), x.shape)
    ):
        return None
    arrays = {name: np.empty(*output) for name, output in replay.outputs.items()}
    args = replay.numbers | {name: Memory.of(array) for name, array in arrays.items()}
    args.update(zip(SharedNumbers.ARGUMENTS, as_type(numbers, arrays["chi2"].dtype), strict=False))
    args.update(column0=Memory.of(arguments["y"]), column1=Memory.of(x), list=args["status"], list_count=args["status"])
    if arguments["sigma"] is not None:
        args["column2"] = Memory.of(arguments["sigma"])
    spec, groups, on_chip = replay.launch
    if arrays["chi2"].itemsize == 4:
        args["doubtful_count"] = Memory.of(np.zeros(1 + arrays["chi2"].size, np.int32))
        args["doubtful"] = args["doubtful_count"] + 4
    cpu_device()._queue().launch(spec, groups, args, on_chip=on_chip)
    if np.count_nonzero(arrays["status"]):
        return None
    assert replay.like._curve is not None
    curve = replay.like._curve._replace(binding=replay.binding._replace(numbers=recorder.numbers))
    return FitResult(replay.like.names, {name: array[()] for name, array in arrays.items()}, "cpu", None, curve)
