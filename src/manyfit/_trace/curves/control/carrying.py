"""Tracing a loop's body once for all its turns.

The body is run on a symbolic turn to see which slots it changes. Those get variables, and it is run again, until no
more change and their shapes stay. Then what it leaves in them is what a turn hands to the next.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...complexes import Complex, as_complex
from ...paths import joined, on_every_path
from ...refusals import TraceError
from ...stand_ins import SELECTION, Traced
from ..library.arrays import concatenate, in_shape
from ..loops import Carried, Loop
from ..stand_ins import Listed, Recorder, Unknown, as_array, broadcast, count_of, length_of, static
from .arrays import Written
from .slots import MISSING, Slot
from .source import ENDED, GO_ON

_MOST_ROUNDS = 6
_LONGEST_TUPLE = 32  # whose items are carried one by one
_SIGNAL = -1
_OPAQUE = "it uses what one of its loops left in a variable, which is no number or array of a fixed shape."

Values = dict[int, Any]  # by the slot's number


class _Appended(NamedTuple):
    """To a list, in one turn."""

    item: Any


class _Growing(Listed):
    """A list to which each turn appends one item. It has room for all, and a computed length."""

    __slots__ = ("_room", "appended")

    def __init__(self, room: Traced, length: int) -> None:
        super().__init__(room.recorder, room.place, (length_of(room.recorder.graph, length), *room.shape[1:]))
        self._room, self.appended = room.copy(), 0

    def append(self, value: Any) -> None:
        g, end = self.recorder.graph, count_of(self.recorder.graph, self.shape[0])
        self._room[Traced(self.recorder, end, ())] = value
        self.place, self.shape = self._room.place, (length_of(g, g.sum((1, end), plus=1)), *self.shape[1:])
        self.appended += 1

    def __bool__(self) -> bool:
        return bool(Traced(self.recorder, count_of(self.recorder.graph, self.shape[0]), ()) > 0)

    def filled(self) -> Traced:
        if self.appended != 1:
            raise TraceError("one of its loops appends to a list, but not once at every turn.")
        return self._room.copy()


def _is_sequence(value: Any) -> bool:
    return type(value) in (list, tuple) and 0 < len(value) <= _LONGEST_TUPLE


def _frozen(r: Recorder, value: Any) -> Any:
    """A copy in stand-ins and sequences of them, or `Unknown`."""
    if _is_sequence(value):
        items = [_frozen(r, each) for each in value]
        return Unknown(r, _OPAQUE) if any(isinstance(each, Unknown) for each in items) else type(value)(items)
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
    if (
        is_numeric
        or isinstance(value, Traced | Complex | numbers.Number | np.bool_)
        or (type(value) is list and value and _all_numbers(value))
    ):
        array = as_array(r, value)
        if max(array.shape, default=0) < SELECTION and 0 not in array.shape:
            return Listed.of(array) if isinstance(value, Listed | list) else array.copy()
    return Unknown(r, _OPAQUE)


def _all_numbers(values: list[Any]) -> bool:
    return all(isinstance(each, Traced | numbers.Real) for each in values)


def _pairwise(r: Recorder, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Of two frozen values."""
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return Unknown(r, _OPAQUE)
    if _is_sequence(a) and _is_sequence(b) and len(a) == len(b):
        return type(b)(_pairwise(r, function, x, y) for x, y in zip(a, b, strict=True))
    found = function(as_array(r, a), as_array(r, b))
    return Listed.of(found) if isinstance(a, Listed) and isinstance(b, Listed) else found


def _leaves(value: Any) -> Iterator[Traced]:
    if isinstance(value, Traced):
        yield value
    elif not isinstance(value, Unknown):
        for part in (value.real, value.imag) if isinstance(value, Complex) else value:
            yield from _leaves(part)


def _with_leaves(like: Any, leaves: Iterator[Traced]) -> Any:
    if isinstance(like, Traced):
        return Listed.of(next(leaves)) if isinstance(like, Listed) else next(leaves).copy()
    if isinstance(like, Complex):
        return Complex(next(leaves), next(leaves))
    return like if isinstance(like, Unknown) else type(like)([_with_leaves(each, leaves) for each in like])


def _form(value: Any) -> list[Any]:
    return [type(value), *((leaf.shape, leaf.is_truth) for leaf in _leaves(value))]


def _widened(old: Any, new: Any) -> Any:
    """To the shape and the kind of both. Where there are none such, the old value was never meant to be read."""
    r = new.recorder
    try:
        shape = broadcast(old.shape, new.shape)
    except ValueError:
        old, shape = r.lift(math.nan), new.shape
    if isinstance(new, Complex) or isinstance(old, Complex):
        return in_shape(as_complex(r, old), shape)
    return Traced(r, old.place, shape, new.is_truth and (old.is_truth or _is_nan(old)))


def _is_nan(value: Traced) -> bool:
    return value.place == value.recorder.graph.number(math.nan)


class Carrying:
    """`count` is None for a `while`. `turn(i)` runs the body, and returns its signal."""

    def __init__(
        self, r: Recorder, slots: Sequence[Slot], count: int | None, loop: Loop, turn: Callable[[Traced], Any]
    ) -> None:
        self._r, self._slots, self._loop, self._turn, self._is_endless = r, slots, loop, turn, count is None
        self._before = [slot.get() for slot in slots]
        self._initial: Values = {_SIGNAL: r.const(GO_ON)}
        self._lengths: dict[int, int] = {}  # of the lists that grow

    def restore(self) -> None:
        for slot, value in zip(self._slots, self._before, strict=True):
            slot.set(value)

    def run(self) -> Any:
        """Leaves the slots as they are after the loop, and returns the last signal."""
        for _ in range(_MOST_ROUNDS):
            parts = [
                Written(self._loop, leaf) if leaf.shape else Carried(self._loop, leaf)
                for leaf in _leaves(list(self._initial.values()))
            ]
            with self._loop.body():
                after = on_every_path(self._r, lambda parts=parts: self._one_path(parts), [], self._joined)  # type: ignore[misc]
            self.restore()
            if not self._widens(after):
                finals = self._closed(parts, after)
                self._put(finals, lambda number, room: Listed.of(room[: self._lengths[number] + self._turns].copy()))
                return (
                    np.where(finals[_SIGNAL] == ENDED, GO_ON, finals[_SIGNAL]) if self._is_endless else finals[_SIGNAL]
                )
        raise TraceError("an array changes its shape at every turn of one of its loops. Fill one that has its length.")

    def _put(self, values: Values, as_list: Callable[[int, Traced], Any]) -> None:
        for number, value in values.items():
            if number in self._lengths:
                owner, new = self._slots[number].owner, as_list(number, value)
                for slot in (slot for slot in self._slots if slot.owner is None and slot.get() is owner):
                    slot.set(new)
                values[number] = new
            elif number != _SIGNAL:
                slot = self._slots[number]
                if slot.owner is not None and isinstance(value, Unknown):
                    raise TraceError("one of its loops changes a list or an array in a way that cannot be compiled.")
                slot.set(value)

    def _one_path(self, parts: Sequence[Any]) -> Values:
        r, leaves = self._r, (part.value for part in parts)
        self.restore()
        start = {number: _with_leaves(value, leaves) for number, value in self._initial.items()}
        self._start = {number: _frozen(r, value) for number, value in start.items()}
        self._put(
            start, lambda number, room: _Growing(room, r.graph.sum((1, self._loop.turn), plus=self._lengths[number]))
        )
        begun = [slot.get() for slot in self._slots]
        after: Values = {_SIGNAL: r.lift(self._turn(self._loop.index.copy())).astype(float)}
        for number, (slot, value) in enumerate(zip(self._slots, begun, strict=True)):
            if number in self._lengths:
                after[number] = start[number].filled()
            elif number in start or not slot.holds(value):
                now = slot.get()
                has_grown = isinstance(slot.owner, list | Listed) and len(now) > len(value)
                after[number] = _Appended(_frozen(r, now[-1])) if has_grown else _frozen(r, now)
        return after

    def _joined(self, condition: Traced, if_true: Values | None, if_false: Values | None) -> Values | None:
        """On a path that raises, all is NaN and the loop ends."""
        r, found = self._r, Values()
        for number in {**(if_true or {}), **(if_false or {})}:
            a, b = (None if arm is None else arm.get(number, self._before[number]) for arm in (if_true, if_false))
            if grown := [each for each in (a, b) if isinstance(each, _Appended)]:
                found[number] = grown[0]
            elif a is MISSING or b is MISSING:
                found[number] = b if a is MISSING else a
            else:
                a, b = (_frozen(r, each) for each in (b if if_true is None else a, a if if_false is None else b))
                found[number] = _pairwise(r, lambda x, y: joined(condition, if_true and x, if_false and y), a, b)
        return found or None

    def _widens(self, after: Values) -> bool:
        r, forms = self._r, {number: _form(value) for number, value in self._initial.items()}
        for number, new in after.items():
            old = self._initial[number] if number in self._initial else self._before[number]
            if isinstance(new, _Appended):
                item, self._lengths[number] = as_array(r, new.item), len(old)
                room = in_shape(
                    r.lift(r.lift(item) * 0 + math.nan),
                    static((length_of(r.graph, r.graph.steps[self._loop.turn][2]), *item.shape)),
                )
                self._initial[number] = concatenate(r, [old, room]) if len(old) else room
                continue
            if old is None and not isinstance(new, Unknown):
                raise TraceError(
                    "a variable is None before one of its loops, and a number after a turn. Start with a number."
                )
            if isinstance(old := _frozen(r, old), Unknown):
                old = _with_leaves(new, (in_shape(r.lift(math.nan), leaf.shape) for leaf in _leaves(new)))
            self._initial[number] = _pairwise(r, _widened, old, new)
        return forms != {number: _form(value) for number, value in self._initial.items()}

    def _closed(self, parts: Sequence[Any], after: Values) -> Values:
        r, g, loop = self._r, self._r.graph, self._loop
        initial = list(_leaves(list(self._initial.values())))
        following = list(
            _leaves(
                [
                    _pairwise(r, lambda like, new: _widened(new, like), value, after[number])
                    for number, value in self._initial.items()
                ]
            )
        )
        arrays = {part.variable: part for part in parts if isinstance(part, Written)}
        variables = frozenset(
            {loop.turn, *arrays, *(k for part in parts if isinstance(part, Carried) for k in part.states)}
        )
        for part, new in zip(parts, following, strict=True):
            if isinstance(part, Written):
                part.look_at(new, variables)
        while True:
            written = [
                part.written if isinstance(part, Written) else new for part, new in zip(parts, following, strict=True)
            ]
            # A variable that had no value before the loop is a temporary, unless it is written in place.
            needed = [
                new.place
                for new, old, part in zip(written, initial, parts, strict=True)
                if not _is_nan(old)
                or (isinstance(part, Written) and part.variable in g.free[following[parts.index(part)].place])
            ]
            if not any(part.gives_up_time(needed) for part in arrays.values()):
                break

        def read(place: int, operands: list[int]) -> int | None:
            return (
                arrays[operands[0]].read(operands[1:])
                if g.steps[place][0] == "load" and operands[0] in arrays
                else None
            )

        places = g.rewritten([each.place for each in written], read, lambda k: not g.free[k].isdisjoint(arrays))
        are_kept = [g.free[place].isdisjoint(arrays) for place in places]
        counter = Carried(loop, r.const(0))
        entries = counter.entries(counter.value + 1.0)
        for part, new, place, is_kept in zip(parts, written, places, are_kept, strict=True):
            entries += part.entries(Traced(r, place, new.shape)) if is_kept else []
        halts, count = g.constant(places[0]) != GO_ON, g.steps[loop.turn][2]
        closed = loop.closed(entries, parts[0].states[0] if halts else None)
        turns = (
            g.make("least", g.make("most", g.make("integer", counter.final(closed)([])), g.whole(0)), count)
            if halts
            else count
        )
        self._turns, signal = Traced(r, turns, ()), parts[0].final(closed)([])
        # The signal is NaN after a path that raises, and a `while` must have ended.
        is_valid = (
            g.make("less", g.number(GO_ON), signal)
            if self._is_endless
            else g.make("equal", signal, signal)
            if halts
            else g.number(1)
        )
        finals = []
        for part, new, is_kept in zip(parts, following, are_kept, strict=True):
            if g.free[new.place].isdisjoint(variables) and g.limits(count)[0] > 0 and not halts:
                place = new.place
            else:
                place = (
                    g.number(math.nan)
                    if not is_kept
                    else part.final(closed, turns)
                    if new.shape
                    else part.final(closed)([])
                )
                place = loop.unless_cut(g.make("where", is_valid, place, g.number(math.nan)))
            finals.append(Traced(r, place, new.shape, part.value.is_truth))
        leaves = iter(finals)
        return {number: _with_leaves(value, leaves) for number, value in self._initial.items()}
