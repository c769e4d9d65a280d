"""Fitted curves evaluated by a kernel, where their arrays lie."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import BFLOAT16, Call, Input, View, fold_axes
from ..._arrays.intake import filled
from ..._arrays.view import Shape, c_strides
from ..._backends import Device, Memory, Queue
from ..._lang import F32, F64
from ..run.evaluation import evaluate, summarise
from .curves import Curves, moved_last

_MOST_CONVERTED = 4096  # values of a host x that become float64 beforehand, which spares each point a conversion


def in_kernel(task: str, curves: Curves, device: Device) -> Any:
    """The result of the method `task`, of the parameters' kind."""
    call, binding, frame = Call(curves.given, device), curves.binding, curves.batch + curves.points
    for array in curves.on_devices:  # so that the call waits, if their libraries may reuse their memory
        call.take(array, "")
    call.choose(0, 0, float64=True)
    views, summaries, dtype = {"params": curves.params.view}, dict[str, str](), curves.params.view.dtype
    for k, (part, (_, which)) in enumerate(zip(curves.x, binding.reads, strict=True), views["params"].shape[-1]):
        if ("input", k) in binding.expression:
            views[f"input{k}"] = _readable(part, which).broadcast(frame)
            summaries |= {f"input{k}": which} if isinstance(which, str) else {}
    views |= {f"array{k}": _readable(array, None).broadcast(frame) for k, array in curves.arrays.items()}
    if (y := curves.y) is not None:
        views |= {name: _framed(view, curves) for name, view in zip(("y", "mask"), y, strict=True) if view}
    if task == "residuals" and y is not None:
        held = F32 if y.view.dtype == BFLOAT16 else y.view.dtype
        dtype = np.result_type(dtype, F64 if y.mask and held.kind != "f" else held)
    shape = curves.batch if task == "r_squared" else curves.shape

    def work(queue: Queue, placed: Sequence[View], outputs: Mapping[str, Memory]) -> None:
        there = dict(zip(views, placed, strict=True))
        there |= {name: summarise(queue, which, there[name], len(curves.batch)) for name, which in summaries.items()}
        out = View(outputs[task], dtype, shape, c_strides(shape), queue)
        out = out if task == "r_squared" else _framed(out, curves)
        evaluate(queue, task, binding.expression, binding.padded_numbers, there, out)

    return call.deliver(call.compute(list(views.values()), {task: (shape, dtype)}, work))[task]


def _readable(x: Input, which: int | str | None) -> View:
    """With NaN where it is masked, and cut to the one point that `which` may number."""
    view = x.view
    if x.mask or (view.queue is None and view.size <= _MOST_CONVERTED):
        view = View.of(filled(x).astype(F64, copy=False))
    if isinstance(which, int):
        np.broadcast_to(False, view.shape)[..., which]  # NumPy's own error, unless there is such a point
        return view.restride((*view.shape[:-1], 1), view.strides, which % view.shape[-1] * view.strides[-1])
    return view


def _framed(view: View, curves: Curves) -> View:
    """An array that is laid out like the result, with the fits' axes first and then those that x gives the points."""
    view, shape = moved_last(view, curves.axes), curves.batch + curves.points
    if view.shape == shape:
        return view
    strides = _strides_as(view, shape)
    return View.of(view.numpy().reshape(shape)) if strides is None else view.restride(shape, strides)


def _strides_as(view: View, shape: Shape) -> Shape | None:
    """Those that give it another shape in C order; None if that takes a copy."""
    lengths, (steps,) = fold_axes(view.shape, [view.strides])
    runs, strides = list(zip(lengths, steps, strict=True)), []
    for n in reversed(shape):
        length, step = runs.pop() if runs else (1, 0)
        if length % n:
            return None
        strides.append(step)
        runs += [(length // n, step * n)] * (length > n)
    return tuple(reversed(strides))
