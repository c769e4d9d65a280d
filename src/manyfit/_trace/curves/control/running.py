"""The hooks that rewritten code calls: which loops run as Python, and which become the kernel's."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...driver import is_fatal
from ...paths import Path, on_every_path
from ...refusals import TraceError
from ...stand_ins import SELECTION, StandIn, Traced
from ...substitutes.numpys import Joining
from ...vectors import holds_traced
from ..loops import MOST_TURNS, Loop, entry, mapped
from ..stand_ins import FEW, Listed, Recorder, as_array, broadcast, count_of
from . import keys
from .carrying import Carrying
from .slots import slots_of
from .source import ENDED, GO_ON
from .turns import Turns, turns_of

_ALWAYS_PYTHONS = 3  # turns
_MOST_WRITTEN_OUT = 256  # of a loop that cannot become the kernel's
_MOST_SHORT_STEPS = 2000  # that a short loop records before it is made the kernel's after all
_LONGEST_LIST = 4  # that stays a list in a loop which assigns into it


class _Long(BaseException):
    """A loop that was tried as Python branches on a parameter, or goes on. No handler of the user's may catch it."""


class _Unforked(Path):
    def decide(self, condition: Traced) -> bool:
        holds = super().decide(condition)
        if self.forks:
            raise _Long
        return holds


def _in_python(items: Iterable[Any], body: Callable[[Any], int]) -> int:
    for item in items:
        if (signal := body(item)) != GO_ON:
            return GO_ON if signal == ENDED else signal
    return GO_ON


def _until(count: int, error: BaseException) -> Iterator[None]:
    yield from itertools.repeat(None, count)
    raise error


class _Indexed:
    def __init__(self, r: Recorder, array: Any) -> None:
        self._r, self._array = r, array

    def __getitem__(self, index: Any) -> Any:
        r, array = self._r, self._array
        items = index if type(index) is tuple else (index,)
        parts = [
            part for item in items for part in ((item.start, item.stop, item.step) if type(item) is slice else (item,))
        ]
        if not holds_traced(parts) and not any(hasattr(part, "recorder") for part in parts):
            return array[index]
        if isinstance(array, Joining) or array is np.r_ or array is np.c_:
            return (array if isinstance(array, Joining) else Joining(array))[index]
        if isinstance(array, Mapping):
            return keys.value_of(r, array, index)
        if r.is_real(parts):
            items = tuple(
                slice(*map(self._whole, (k.start, k.stop, k.step))) if type(k) is slice else self._whole(k)
                for k in items
            )
            return array[items if type(index) is tuple else items[0]]
        if type(array) is list and not array:  # on the first turn of a loop that fills it
            return r.lift(math.nan)
        found = as_array(r, getattr(array, "obj", array))[index]  # pandas' `iloc` has its table there
        return Listed.of(found) if type(array) is list and type(index) is slice else found

    def _whole(self, index: Any) -> Any:
        real = self._r.real(index)
        return real.astype(int) if isinstance(index, StandIn) and not index.is_truth else real  # type: ignore[attr-defined]


class Hooks:
    def __init__(self, r: Recorder, called: Callable[[Any], Any]) -> None:
        self._r, self.called = r, called

    def of(self, array: Any) -> Any:
        """So that it takes a stand-in as an index."""
        return array if isinstance(array, StandIn) else _Indexed(self._r, array)

    def is_in(self, item: Any, container: Any, is_negated: bool) -> Any:
        found = keys.is_in(self._r, item, container)
        return found if not is_negated else ~found if isinstance(found, Traced) else not found

    def writable(self, array: Any) -> Any:
        r = self._r
        if isinstance(array, np.ndarray) and array.shape and array.dtype.kind in ("biufc" if r.open_turns else "fc"):
            return as_array(r, array)
        if type(array) is list and len(array) > _LONGEST_LIST and r.open_turns:
            return Listed.of(as_array(r, array))
        return array

    @contextlib.contextmanager
    def _unforked(self) -> Iterator[None]:
        r, outer = self._r, self._r.path
        r.path = _Unforked([], outer)
        try:
            yield
            outer.visits = r.path.visits
        finally:
            r.path = outer

    def _best(
        self, turns: Turns | None, body: Any, python: Callable[[Any], Any], symbolic: Callable[[Any], Any]
    ) -> Any:
        """A short, cheap loop is written out unless it branches; so is one that must be. A `while` has no `turns`."""
        slots = slots_of(body)
        before = [slot.get() for slot in slots]

        def restore() -> None:
            for slot, value in zip(slots, before, strict=True):
                slot.set(value)

        if turns is None or turns.length <= FEW:
            with contextlib.suppress(_Long), self._unforked():
                return python(self._while_cheap(turns or _until(FEW, _Long())))
            restore()
        try:
            return symbolic(slots)
        except Exception as error:
            if is_fatal(error) or (turns and turns.length >= SELECTION):
                raise
            restore()
            refusal = (
                error if isinstance(error, TraceError) else TraceError(f"one of its loops cannot be compiled: {error}")
            )
            refusal.__traceback__ = error.__traceback__
            if turns and turns.length > _MOST_WRITTEN_OUT and not self._stays_real(turns, python):
                raise refusal from None
            restore()
            try:
                return python(turns or _until(MOST_TURNS, refusal))
            except TraceError:
                raise refusal from None

    def _while_cheap(self, items: Iterable[Any]) -> Iterator[Any]:
        most = len(self._r.steps) + _MOST_SHORT_STEPS
        for item in items:
            if len(self._r.steps) > most:
                raise _Long
            yield item

    def _stays_real(self, turns: Turns, python: Callable[[Any], Any]) -> bool:
        """Whether its first turns record next to nothing, so that writing it out costs no code."""
        before = len(self._r.steps)
        with contextlib.suppress(_Long, TraceError), self._unforked():
            python(itertools.islice(turns, FEW))
            return all(self._r.graph.is_known[before:])
        return False

    def loop(self, items: Any, body: Any) -> Any:
        """Returns the last signal. For a `while`, the items are an ellipsis."""
        r, turns = self._r, None if items is ... else turns_of(self._r, items)
        if items is not ... and (turns is None or turns.length <= _ALWAYS_PYTHONS):
            return _in_python(items, body)

        def symbolic(slots: Any) -> Any:
            count = None if turns is None else count_of(r.graph, turns.length)
            loop = Loop(r, r.graph.whole(MOST_TURNS) if count is None else count)
            return Carrying(r, slots, count, loop, lambda i: body(turns and turns.turn_at(i))).run()

        return self._best(turns, body, functools.partial(_in_python, body=body), symbolic)

    def each(self, items: Any, function: Any) -> Any:
        """A list comprehension."""
        r, turns = self._r, turns_of(self._r, items)
        if turns is None or turns.length <= _ALWAYS_PYTHONS:
            return list(map(function, items))

        def symbolic(_: Any) -> Any:
            def one(indices: list[int]) -> Any:
                return on_every_path(r, lambda: as_array(r, function(turns.turn_at(Traced(r, indices[0], ())))), [])

            found = mapped(r, (turns.length,), one)
            return list(r.real(found)) if r.is_real(found) else Listed.of(found)

        return self._best(turns, function, lambda items: list(map(function, items)), symbolic)

    def vectorized(self, real: Any, function: Any, *args: Any, **options: Any) -> Any:
        """`np.vectorize` and its like."""
        r, given = self._r, dict[Any, Any](enumerate(args), **options)
        if getattr(real, "signature", None):
            raise TraceError("it uses np.vectorize with a signature. Write the loop out.")
        arrays = {
            k: as_array(r, v)
            for k, v in given.items()
            if k not in getattr(real, "excluded", ()) and np.ndim(r.gathered(v))
        }

        def one(indices: list[int]) -> Any:
            def run() -> Any:
                points = given | {key: entry(array, indices) for key, array in arrays.items()}
                return as_array(
                    r, self.called(function)(*(points[k] for k in range(len(args))), **{k: points[k] for k in options})
                )

            return on_every_path(r, run, [])

        try:
            found = mapped(r, shape := broadcast(*(array.shape for array in arrays.values())), one)
        except TraceError:
            if not r.is_real([*given.values()]):
                raise
            return real(*r.real(args), **r.real(options))
        return found if found.ndim == len(shape) else tuple(np.moveaxis(found, -1, 0))
