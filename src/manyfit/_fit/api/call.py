"""A fit that is called again, as in a loop. Checks and plans would outlast a small fit, or a GPU's large batch.

A user's function is traced afresh, so nothing that it captures is stale; the rest of the first call is played from a
tape. Whatever is unusual about a replay, a failed fit on the CPU included, sends the call the long way.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.kinds import NUMPY, kind_of
from ..._backends import Device, Memory, cpu_device
from ..._backends.replay import Tape
from ..._trace.identity import fingerprint
from ..arguments.predictors import traced_again
from ..arguments.prepare import Request, run_maker
from ..kernels.spec import KernelSpec
from ..maths.models.model import Model
from ..maths.problem import SharedNumbers
from ..results.result import FitResult
from ..run.job import as_type

_MOST_POINTS = 4096  # on the CPU, where a failure runs the call twice
_MOST_BYTES = 2**15  # of a host array that goes to a GPU, and is known by its contents
_MOST_KEPT = 64
_LONGEST_LIST = 256
_PLAIN = frozenset({type(None), bool, int, float, str, type, np.float32, np.float64, np.int32, np.int64})
_NUMBERS = frozenset({float, int, np.float32, np.float64, np.int64})


class _Unusual(Exception):
    """An argument that no key can stand for."""


class _Replay(NamedTuple):
    tape: Tape
    numbers: list[float]  # the model's and the start, with which the shared numbers begin
    takes_others: bool  # all shared numbers are arguments
    outputs: list[tuple[str, tuple[int, ...], np.dtype]]
    like: FitResult  # without arrays


_replays: dict[object, _Replay] = {}


class Repeat:
    """One call. Its `key` is all that decides what the long way does, or None; `arrays` are what kernels read."""

    def __init__(self, function: Any, arguments: Mapping[str, Any], main: Any) -> None:
        self._arguments, self._kind = arguments, kind_of(main)
        self._arrays: list[Memory] = []
        self._start: list[float] = []  # a shared p0, which may differ from call to call
        self.key: object = None
        queue = self._kind.queue
        is_small = self._kind is NUMPY and type(main) is np.ndarray and main.size <= _MOST_POINTS
        is_shown = arguments["progress"] is not None and arguments["progress"] is not False
        is_local = run_maker.get() is None  # a Dask chunk's job is run in another way
        if (queue or is_small) and is_local and arguments["groups"] is None and not is_shown:
            place = queue and (queue.device, queue.stream_number), os.environ.get("MANYFIT_DEVICE")
            try:
                self.key = function, type(main), place, self._key_of_arguments()
            except _Unusual:
                return

    def _key_of_arguments(self) -> object:
        changed = dict(self._arguments)
        p0, model = changed["p0"], changed.get("model")
        made_of: object = None
        if type(model) is FunctionType and not vars(model):
            changed["model"], made_of = model.__defaults__, fingerprint(model)
        if type(p0) is np.ndarray and p0.ndim == 1:
            changed["p0"] = p0 = p0.tolist()
        is_free = changed.get("bounds") is None and changed.get("fixed") is None
        if is_free and type(p0) in (tuple, list) and _NUMBERS.issuperset(map(type, p0)):
            self._start, changed["p0"] = list(map(float, p0)), ("row", len(p0))
        values = changed.values()
        keys = [value if type(value) in _PLAIN else self._key_of(value) for value in values]
        return made_of, *map(type, values), *keys

    def _key_of(self, value: Any) -> object:
        kind, form = self._kind, type(value)
        if form in _PLAIN or isinstance(value, Device | np.dtype):
            return form, value
        if form is Model and value._recipe is not None:
            return form, value
        if form in (tuple, list) and len(value) <= _LONGEST_LIST:
            return form, *map(self._key_of, value)
        if form is dict:
            return form, *map(self._key_of, value), *map(self._key_of, value.values())
        if form is np.ndarray and kind.queue and value.nbytes <= _MOST_BYTES and value.dtype.kind in "biuf":
            return value.dtype, value.shape, value.strides, value.tobytes()
        is_own = kind.owns(value) if kind.queue else form is np.ndarray
        if not is_own or (seen := kind.fingerprint(value)) is None:
            raise _Unusual
        self._arrays.append(seen[1])
        return seen[0]

    def remember(self, request: Request, result: FitResult) -> None:
        """After the long way."""
        tape, curve = request.tape, result._curve
        home = self._kind.queue.device if self._kind.queue else cpu_device()
        if tape is None or tape.device is not home or request.has_looked or (curve and not curve.binding):
            return
        if tape.cut([*self._arrays, *request.places.values()]):
            if len(_replays) >= _MOST_KEPT:
                _replays.clear()
            outputs = [(name, *request.outputs[name]) for name in request.places]
            like = FitResult(result.names, {}, result.device, None, curve and curve._replace(function=None))
            numbers = (curve.binding.numbers if curve and curve.binding else []) + self._start
            takes_others = len(request.numbers) <= len(SharedNumbers.ARGUMENTS)
            _replays[self.key] = _Replay(tape, numbers, takes_others, outputs, like)

    def replayed(self) -> FitResult | None:
        replay = _replays.get(self.key)
        if replay is None or not math.isfinite(sum(self._start)):
            return None
        curve, model, captured = replay.like._curve, self._arguments.get("model"), []
        if curve and curve.binding:
            captured = curve.binding.numbers
            if type(model) is FunctionType:
                old = curve.binding
                new = traced_again(old, model, self._arguments["x"], len(replay.like.names))
                if new is None or (new.expression, new.shapes) != (old.expression, old.shapes):
                    return None
                if len(new.numbers) != len(captured):
                    return None
                curve, captured = curve._replace(binding=new, function=model), new.numbers
        numbers = captured + self._start
        if _same(numbers, replay.numbers):
            numbers = []
        elif not replay.takes_others:
            return None
        arrays = self._play(replay, numbers)
        return None if arrays is None else FitResult(replay.like.names, arrays, replay.like.device, None, curve)

    def _play(self, replay: _Replay, numbers: list[float]) -> dict[str, Any] | None:
        def changes(kernel: Any) -> Mapping[str, Any]:
            _, _, spec, *_ = kernel
            if not numbers or not isinstance(spec, KernelSpec):
                return {}
            return dict(zip(SharedNumbers.ARGUMENTS, as_type(numbers, spec.attempt.type), strict=False))

        kind = self._kind
        if kind.queue is None:
            arrays = {name: np.empty(shape, dtype) for name, shape, dtype in replay.outputs}
            given = [*self._arrays, *map(Memory.of, arrays.values())]
            if not replay.tape.play(cpu_device()._queue(), given, changes) or np.count_nonzero(arrays["status"]):
                return None
            return {name: array[()] for name, array in arrays.items()}
        with kind.queue as queue:
            made = {name: kind.empty(shape, dtype) for name, shape, dtype in replay.outputs}
            replay.tape.play(queue, self._arrays + [memory for _, memory in made.values()], changes)
        return {name: array for name, (array, _) in made.items()}


def _same(new: list[float], old: list[float]) -> bool:
    """The signs of zeros included."""
    return new == old and (all(new) or repr(new) == repr(old))
