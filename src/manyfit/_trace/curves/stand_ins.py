"""The stand-ins that only a model of the whole curve meets, and what all its rules do with positions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..complexes import Complex, as_complex
from ..refusals import TraceError
from ..stand_ins import SELECTION, Shape, StandIn, Traced
from .graph import Graph

Recorder = Any  # a `recorder.CurveRecorder`, which is built on this module

COMPUTED = 2 * SELECTION  # a length from here on is that of the integer step whose place is the rest
FEW = 16  # entries, which are written out
MOST_ENTRIES = 2**22  # of a curve that is stored
_WORTH_STORING = 12


def by_parts(rule: Callable[..., Any]) -> Callable[..., Any]:
    """For a linear function of its first array, which may then be complex."""

    def of_any(r: Recorder, a: Any, *args: Any, **options: Any) -> Any:
        a = as_array(r, a)
        if isinstance(a, Complex):
            return a.by_parts(lambda part: rule(r, part, *args, **options))
        return rule(r, a, *args, **options)

    return of_any


def as_array(r: Recorder, value: Any) -> Any:
    """A `Traced` or a `Complex`."""
    if isinstance(value, Traced | Complex):
        return value
    value = r.gathered(value)
    return as_complex(r, value) if np.iscomplexobj(value) else r.lift(value)


def length_of(g: Graph, count: int) -> int:
    """As a shape holds it."""
    known = g.constant(count)
    return COMPUTED + count if known is None else max(known, 0)


def count_of(g: Graph, length: int) -> int:
    if SELECTION <= length < COMPUTED:
        raise TraceError("it goes by position through the points that a condition on a parameter selects.")
    return g.whole(length) if length < SELECTION else length - COMPUTED


def static(shape: Shape) -> Shape:
    if max(shape, default=0) >= SELECTION:
        raise TraceError("it needs the length of an array that depends on a parameter or on a loop's turn.")
    return shape


def axes_of(g: Graph, shape: Shape, after: int = 0) -> list[int]:
    """The position in an array of this shape, if so many more axes follow."""
    numbered = zip(range(len(shape) + after - 1, -1, -1), shape, strict=False)
    return [g.whole(0) if n == 1 else g.place("axis", g.whole(k), count_of(g, n)) for k, n in numbered]


def broadcast(*shapes: Shape) -> Shape:
    """Computed lengths are taken to agree, as they must for the function to run."""
    found = []
    for k in range(-max(map(len, shapes), default=0), 0):
        lengths = {shape[k] for shape in shapes if len(shape) >= -k} - {1}
        if len(lengths) > 1 and max(lengths) < COMPUTED:
            raise ValueError(f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}")
        found.append(min(lengths, default=1))
    return tuple(found)


def at(array: Traced, indices: Sequence[int], *, may_store: bool = True) -> int:
    """Its step at a position, whose last index is for its last axis."""
    r, g = array.recorder, array.recorder.graph
    place, own = array.place, g.axes_in(array.place)
    if may_store and own and is_worth_storing(r, place, [indices[-1 - k] for k in own.values()]):
        own = g.axes_in(place := stored(array).place)
    return g.substituted(place, {axis: indices[-1 - k] for axis, k in own.items()})


def is_worth_storing(r: Recorder, place: int, indices: Sequence[int]) -> bool:
    """If it is costly and each entry is read several times, or so long that copies of it would multiply."""
    g = r.graph
    own, variables = frozenset(g.axes_in(place)), frozenset().union(*[g.free[k] for k in indices])
    size = math.prod(map(g.extent, own))
    if not variables or not FEW < size <= MOST_ENTRIES or g.is_integer(place):
        return False
    depth = max([k for k, turn in enumerate(r.open_turns) if turn in variables], default=0)
    reads = math.prod(map(g.extent, variables.union(r.open_turns[:depth]) - (g.free[place] - own)))
    cost = g.cost(place, own)
    return cost > 300 or (cost >= _WORTH_STORING and reads > 1.5 * size)


def closed(array: Traced, lengths: Sequence[int] | None = None, kind: str = "stored") -> int:
    """A memory that holds it, along all its axes."""
    r, g = array.recorder, array.recorder.graph
    turns = [r.turn(count_of(g, n)) for n in array.shape]
    value = g.real(at(array, turns, may_store=False))
    return g.place(kind, g.shape(lengths or map(g.extent, turns)), value, *turns)


def memory_of(array: Traced) -> int:
    """As `closed`, but it is a table, or the one that it reads, if it can be."""
    r, g = array.recorder, array.recorder.graph
    if (real := r.constant(array)) is not None:
        return g.table(real)
    name, memory, *indices = g.steps[array.place]
    is_all = name == "load" and indices == axes_of(g, array.shape) and g.steps[memory][1] == g.shape(array.shape)
    return memory if is_all else closed(array)


def stored(array: Traced, kind: str = "stored") -> Traced:
    """The same values, computed once."""
    r, g = array.recorder, array.recorder.graph
    if (real := r.constant(array)) is not None:
        return r.lift(real)
    own = sorted(g.axes_in(array.place).items(), key=lambda pair: -pair[1])
    if not own or g.steps[array.place][0] == "load" or len({k for _, k in own}) < len(own):
        return array
    turns = [r.turn(g.steps[axis][2]) for axis, _ in own]
    value = g.real(g.substituted(array.place, {axis: turn for (axis, _), turn in zip(own, turns, strict=True)}))
    memory = g.place(kind, g.shape(map(g.extent, turns)), value, *turns)
    return Traced(r, g.place("load", memory, *(axis for axis, _ in own)), array.shape, array.is_truth)


def unravelled(g: Graph, flat: int, shape: Shape) -> list[int]:
    indices = []
    for n in reversed(static(shape[1:])):
        indices.append(g.make("modulo", flat, g.whole(max(n, 1))))
        flat = g.make("quotient", flat, g.whole(max(n, 1)))
    return [flat, *reversed(indices)][-len(shape) :] if shape else []


def ravelled(g: Graph, indices: Sequence[int], shape: Shape) -> int:
    strides = [math.prod(static(shape[k + 1 :])) for k in range(len(shape))]
    return g.sum(*zip(strides, indices, strict=True))


def chosen(g: Graph, index: int, places: Sequence[int]) -> int:
    """The step that the index numbers."""
    if len(places) > FEW and len(set(places)) > 1 and not any(map(g.axes_in, places)):
        return g.make("load", g.place("listed", g.shape([len(places)]), *map(g.real, places)), index)
    found = places[-1]
    for k in reversed(range(len(places) - 1)):
        found = g.make("where", g.make("zero", g.sum((1, index), plus=-k)), places[k], found)
    return found


def from_entries(r: Recorder, places: Sequence[int], shape: Shape) -> Traced:
    g = r.graph
    return Traced(r, chosen(g, ravelled(g, axes_of(g, shape), shape), places) if places else g.number(0), shape)


def entries_of(array: Traced) -> list[int]:
    g = array.recorder.graph
    return [at(array, list(map(g.whole, index))) for index in np.ndindex(static(array.shape))]


def scalars(array: Any) -> list[Any]:
    """All entries, in a row."""
    if isinstance(array, Complex):
        return list(map(Complex, scalars(array.real), scalars(array.imag)))
    return [Traced(array.recorder, place, (), array.is_truth) for place in entries_of(array)]


class View(Traced):
    """Some of another array's entries, or all in another order. It follows that array's changes, and changes it."""

    __slots__ = ("_known", "_read", "_write", "base", "key")

    def __init__(self, base: Traced, read: Callable[[Traced], Traced], write: Callable[..., Traced], key: Any) -> None:
        """`write(base, value)` gives the base with that value in the view's place."""
        first = read(base)
        self.base, self._read, self._write, self.key = base, read, write, key
        super().__init__(base.recorder, first.place, first.shape, first.is_truth)

    @property
    def place(self) -> int:
        if self._known[0] != self.base.place:
            self.place = self._read(self.base).place
        return self._known[1]

    @place.setter
    def place(self, place: int) -> None:
        self._known = self.base.place, place

    def overwrite(self, value: Traced) -> None:
        self.base.overwrite(self._write(self.base, Traced(self.recorder, value.place, self.shape, value.is_truth)))


class Listed(Traced):
    """A list that a loop has filled. It is an array, but for what only a list does."""

    __slots__ = ()

    @classmethod
    def of(cls, array: Any) -> Any:
        return cls(array.recorder, array.place, array.shape, array.is_truth) if isinstance(array, Traced) else array

    def extend(self, values: Any) -> None:
        longer = self.recorder.array_function(np.concatenate, [self, values])
        self.place, self.shape = self.recorder.lift(longer).place, longer.shape

    def append(self, value: Any) -> None:
        self.extend([value])

    def insert(self, index: int, value: Any) -> None:
        rest, self.shape = self[index:].copy(), self[:index].shape
        self.extend(self.recorder.array_function(np.concatenate, [[value], rest]))

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Listed.of(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, list | Listed):
            return self.copy() + other
        return Listed.of(self.recorder.array_function(np.concatenate, [self, other]))

    def __radd__(self, other: Any) -> Any:
        if not isinstance(other, list):
            return other + self.copy()
        return Listed.of(self.recorder.array_function(np.concatenate, [other, self]))

    def __iadd__(self, other: Any) -> Any:
        self.extend(other)
        return self


class Unknown(StandIn):
    """What a loop left in a variable that it could not carry out."""

    def __init__(self, recorder: Recorder, reason: str) -> None:
        self.recorder, self._reason = recorder, reason

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TraceError(self._reason)

    shape = property(_refuse)  # type: ignore[assignment]
    as_traced = __bool__ = __getitem__ = __call__ = __getattr__ = __array__ = __array_ufunc__ = _refuse
