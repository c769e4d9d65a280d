"""Building a loop of the kernel: what it carries, and what it records."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..complexes import Complex
from ..stand_ins import Shape, Traced
from .stand_ins import (
    FEW,
    Recorder,
    as_array,
    at,
    axes_of,
    chosen,
    closed,
    count_of,
    entries_of,
    ravelled,
    static,
)

MOST_TURNS = 2**14  # of a loop that runs until a condition holds; then its results are NaN
LONGEST_COUNT = 2**14  # of one whose count depends on parameters; likewise

Reader = Callable[[Sequence[int]], int]  # an array's step at some indices


class Carried:
    """An array or a number that one turn hands to the next. A short one is a state for each entry."""

    def __init__(self, loop: Loop, initial: Traced) -> None:
        self._r, self._initial, g = loop.r, initial, loop.r.graph
        self.shape, self._is_short = static(initial.shape), math.prod(initial.shape) <= FEW
        if self._is_short:
            self.states = [g.place("state", loop.r.name()) for _ in range(math.prod(initial.shape))]
        else:
            self.states = [g.place("curve", g.shape(initial.shape), loop.r.name())]

    def _reader(self, places: Sequence[int]) -> Reader:
        g = self._r.graph
        if self._is_short:
            return lambda indices: chosen(g, ravelled(g, indices, self.shape), places)
        return lambda indices: g.place("load", places[0], *indices)

    def at(self, indices: Sequence[int]) -> int:
        return self._reader(self.states)(indices)

    @property
    def value(self) -> Traced:
        return Traced(self._r, self.at(axes_of(self._r.graph, self.shape)), self.shape, self._initial.is_truth)

    def entries(self, following: Traced) -> list[int]:
        g, arrays = self._r.graph, (self._initial, Traced(self._r, following.place, self.shape))
        columns = [map(g.real, entries_of(each)) if self._is_short else [closed(each)] for each in arrays]
        return [g.place("carry", *operands) for operands in zip(self.states, *columns, strict=True)]

    def final(self, loop: int) -> Reader:
        g = self._r.graph
        kind = ("final",) if self._is_short else ("history", g.shape(self.shape))
        return self._reader([g.place(*kind, loop, g.steps[state][-1]) for state in self.states])


class Recorded:
    """An array or a number at each turn."""

    def __init__(self, loop: Loop, value: Traced) -> None:
        r, g, self._turn, self._value = loop.r, loop.r.graph, loop.turn, value
        shape, turns = static(value.shape), g.extent(loop.turn)
        if math.prod(shape) <= FEW:
            self.entries = [g.place("record", r.name(), g.shape([turns]), g.real(k)) for k in entries_of(value)]
        else:
            _, _, body, *rows = g.steps[closed(value)]
            self.entries = [g.place("record", r.name(), g.shape([turns, *shape]), body, *rows)]

    def reader(self, loop: int) -> Reader:
        """The turn is the first index. What depends on no state needs no loop."""
        g, shape = self._value.recorder.graph, self._value.shape
        states = {g.steps[k][1] for k in g.steps[loop][3:] if g.steps[k][0] == "carry"}

        def one(entry: int, indices: Sequence[int]) -> int:
            _, name, lengths, body, *rows = g.steps[entry]
            if states.isdisjoint(g.free[body]):
                return g.substituted(body, dict(zip([self._turn, *rows], indices, strict=True)))
            return g.place("load", g.place("history", lengths, loop, name), *indices)

        if math.prod(shape) > FEW:
            return lambda indices: one(self.entries[0], indices)
        return lambda indices: chosen(g, ravelled(g, indices[1:], shape), [one(k, indices[:1]) for k in self.entries])


class Loop:
    def __init__(self, r: Recorder, count: int) -> None:
        g = r.graph
        longest = count if g.is_known[count] else g.make("least", count, g.whole(LONGEST_COUNT))
        self.r, self.turn, self._is_cut = r, r.turn(longest), g.make("less", longest, count)
        self.index = Traced(r, self.turn, ())

    @contextlib.contextmanager
    def body(self) -> Iterator[None]:
        self.r.open_turns.append(self.turn)
        try:
            yield
        finally:
            self.r.open_turns.pop()

    def unless_cut(self, result: int) -> int:
        return self.r.graph.make("where", self._is_cut, self.r.graph.number(math.nan), result)

    def closed(self, entries: Sequence[int], halted: int | None = None) -> int:
        g = self.r.graph
        return g.place("loop", self.turn, g.number(0) if halted is None else halted, *entries)


def _parts(values: Sequence[Any]) -> list[Traced]:
    return [part for value in values for part in ((value.real, value.imag) if isinstance(value, Complex) else (value,))]


def _like(values: Sequence[Any], parts: Sequence[Traced]) -> list[Any]:
    rest = iter(parts)
    return [Complex(next(rest), next(rest)) if isinstance(value, Complex) else next(rest) for value in values]


def scan(
    r: Recorder, length: int, initial: Sequence[Any], step: Callable[..., tuple[Sequence[Any], Sequence[Any]]]
) -> tuple[list[Any], list[Any]]:
    """`states, outputs = step(i, *states)` for each i. Returns the last states, and the outputs along a first axis."""
    g, initial = r.graph, [as_array(r, each) for each in initial]
    loop = Loop(r, count_of(g, length))
    carried = [Carried(loop, each) for each in _parts(initial)]
    with loop.body():
        following, outputs = step(loop.index, *_like(initial, [each.value for each in carried]))
    following = [
        as_array(r, new + 0j if isinstance(old, Complex) else new) for new, old in zip(following, initial, strict=True)
    ]
    recorded = [Recorded(loop, each) for each in _parts(outputs)]
    entries = [k for each, new in zip(carried, _parts(following), strict=True) for k in each.entries(new)]
    place = loop.closed(entries + [k for each in recorded for k in each.entries])
    finals = [Traced(r, each.final(place)(axes_of(g, each.shape)), each.shape) for each in carried]
    shapes = [(length, *each.shape) for each in _parts(outputs)]
    stacks = [
        Traced(r, each.reader(place)(axes_of(g, shape)), shape) for each, shape in zip(recorded, shapes, strict=True)
    ]
    return _like(initial, finals), _like(outputs, stacks)


def fold(
    r: Recorder, count: int, initial: Sequence[Any], step: Callable[..., Sequence[Any]], halts: bool = False
) -> list[Traced]:
    """`states = step(i, *states)` on numbers, which may depend on `axis` variables: then each position has a loop.

    If it `halts`, it does so once the first state is not zero.
    """
    g, loop = r.graph, Loop(r, count)
    states = [g.place("state", r.name()) for _ in initial]
    with loop.body():
        following = step(loop.index, *(Traced(r, state, ()) for state in states))
    columns = [[g.real(r.lift(each).place) for each in values] for values in (initial, following)]
    entries = [g.place("carry", *operands) for operands in zip(states, *columns, strict=True)]
    place = loop.closed(entries, states[0] if halts else None)
    return [Traced(r, loop.unless_cut(g.place("final", place, g.steps[state][1])), ()) for state in states]


def mapped(r: Recorder, shape: Shape, function: Callable[[list[int]], Any]) -> Any:
    """The array of `function(indices)`, which may itself be an array."""
    g = r.graph
    turns = [r.turn(count_of(g, n)) for n in shape]
    r.open_turns += turns
    try:
        result = function(turns)
    finally:
        del r.open_turns[len(r.open_turns) - len(turns) :]

    def spread(value: Traced) -> Traced:
        positions = dict(zip(turns, axes_of(g, shape, value.ndim), strict=True))
        return Traced(r, g.substituted(value.place, positions), shape + static(value.shape), value.is_truth)

    if isinstance(result, tuple):
        return tuple(_like(parts := [as_array(r, each) for each in result], list(map(spread, _parts(parts)))))
    result = as_array(r, result)
    return result.by_parts(spread) if isinstance(result, Complex) else spread(result)


def entry(array: Any, indices: Sequence[int]) -> Any:
    """As a number. An axis of one entry broadcasts."""
    if isinstance(array, Complex):
        return array.by_parts(lambda part: entry(part, indices))
    return Traced(array.recorder, at(array, indices), (), array.is_truth)
