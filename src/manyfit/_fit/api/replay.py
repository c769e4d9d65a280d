"""What makes one fit like an earlier one, so that its launches can be replayed.

A user's function is traced afresh, so nothing that it captures is stale. Whatever is unusual about a replay, a failed
fit on the CPU included, sends the call the long way.
"""

import math
import os
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import replays
from ..._arrays.kinds import NUMPY, kind_of
from ..._backends import Device, Memory
from ..._trace.identity import fingerprint
from ..arguments.cautions import has_negative_counts
from ..arguments.parameters import Posed
from ..arguments.predictors import TracedModel, traced_again
from ..maths.models import Model
from ..maths.problem import SharedNumbers
from ..results.result import FitResult
from ..run.job import Job

_MOST_POINTS = 4096  # on the CPU, where a failure runs the call twice
_MOST_BYTES = 2**15  # of a host array that goes to a GPU, and is known by its contents
_LARGEST = float(np.finfo(np.float32).max)
_LONGEST_LIST = 256
_PLAIN = frozenset({type(None), bool, int, float, str, type, np.float32, np.float64, np.int32, np.int64})
_NUMBERS = frozenset({float, int, np.float32, np.float64, np.int64})


class _Unusual(Exception):
    """An argument that no key can stand for."""


class _Note(NamedTuple):
    like: FitResult  # without arrays
    numbers: list[float]  # that may change: the model's, and a shared start
    names: list[str] | None  # of the kernels' arguments that hold them, unless some lie in a buffer


class Repeat:
    """One call. Its `key` is all that decides what the long way does, or None."""

    def __init__(self, arguments: Mapping[str, Any], main: Any) -> None:
        self._arguments, self._kind = arguments, kind_of(main)
        self._arrays: list[Memory] = []  # that the kernels read
        self._start: list[float] = []  # a shared p0, which may differ from call to call
        self.key: object = None
        queue = self._kind.queue
        is_small = self._kind is NUMPY and type(main) is np.ndarray and main.size <= _MOST_POINTS
        is_shown = arguments["progress"] is not None and arguments["progress"] is not False
        if (queue or is_small) and arguments["groups"] is None and not is_shown:
            place = queue and (queue.device, queue.stream_number), os.environ.get("MANYFIT_DEVICE")
            try:
                self.key = type(main), place, self._key_of_arguments()
            except _Unusual:
                return

    def _key_of_arguments(self) -> object:
        changed = dict(self._arguments)
        p0, model = changed["p0"], changed.get("model")
        if (
            model is not None
            and isinstance(loss := changed["loss"], str)
            and loss == "poisson"
            and has_negative_counts(changed["y"], changed["sigma"])
        ):
            raise _Unusual
        made_of: object = None
        if type(model) is FunctionType and not vars(model):
            changed["model"], made_of = model.__defaults__, fingerprint(model)
        if type(p0) is np.ndarray and p0.ndim == 1:
            changed["p0"] = p0 = p0.tolist()
        is_free = changed.get("bounds") is None and changed.get("fixed") is None
        if is_free and type(p0) in (tuple, list) and p0 and _NUMBERS.issuperset(map(type, p0)):
            self._start, changed["p0"] = list(map(float, p0)), None
        values = changed.values()
        keys = [value if type(value) in _PLAIN else self._key_of(value) for value in values]
        return made_of, len(self._start), *map(type, values), *keys

    def _key_of(self, value: Any) -> object:
        kind, form = self._kind, type(value)
        if form in _PLAIN or (form is Model and value._recipe is not None):
            return form, value
        if form in (tuple, list) and len(value) <= _LONGEST_LIST:
            return form, *map(self._key_of, value)
        if form is dict:
            return form, *map(self._key_of, value), *map(self._key_of, value.values())
        if form is np.ndarray and kind.queue and value.nbytes <= _MOST_BYTES and value.dtype.kind in "biuf":
            return value.dtype, value.shape, value.strides, value.tobytes()
        is_own = kind.owns(value) if kind.queue else form is np.ndarray
        if is_own and (seen := kind.fingerprint(value)) is not None:
            self._arrays.append(seen[1])
            return seen[0]
        if isinstance(value, Device | np.dtype):
            return form, value
        raise _Unusual

    def remember(self, job: Job, posed: Posed, reads: Sequence[Any], result: FitResult) -> None:
        """After the long way. No key stands for the values of arrays that the model captured, or for a real x."""
        model = posed.model
        has_warned = posed.cautions or posed.slowness
        if self.key is None or has_warned or (model and (not model.binding or model.binding.arrays)):
            return
        places = [*range(len(model.binding.numbers) if model and model.binding else 0)]
        places += [source.place for source in job.form.options.start if self._start]
        are_arguments = len(job.numbers) <= len(SharedNumbers.ARGUMENTS)
        like = FitResult(result.names, {}, result.device, None, model and model._replace(function=None))
        names = [SharedNumbers.ARGUMENTS[k] for k in places] if are_arguments else None
        note = _Note(like, [job.numbers[k] for k in places], names)
        replays.remember(self.key, posed.intake.call, self._arrays, reads, note)

    def replayed(self) -> FitResult | None:
        replay = replays.known.get(self.key)
        if replay is None or not math.isfinite(sum(self._start)):
            return None
        like, known, names = replay.note
        curve, model = like._curve, self._arguments.get("model")
        if curve and type(model) is FunctionType:
            old = curve.binding
            new = traced_again(old, model, self._arguments["x"], len(like.names))
            if new is None or (new.expression, new.shapes) != (old.expression, old.shapes):
                return None
            if len(new.numbers) != len(old.numbers):
                return None
            curve = TracedModel(new, model, *curve[2:])
        numbers, changes = (curve.binding.numbers if curve else []) + self._start, {}
        if not _same(numbers, known):
            if names is None or max(map(abs, numbers)) > _LARGEST:
                return None
            changes = dict(zip(names, numbers, strict=True))
        arrays = replay.run(self._kind, self._arrays.copy(), changes)
        if arrays is None or (replay.host and np.count_nonzero(arrays["status"])):
            return None
        return FitResult(like.names, arrays, like.device, None, curve)


def _same(new: list[float], old: list[float]) -> bool:
    """The signs of zeros included."""
    return new == old and (all(new) or repr(new) == repr(old))
