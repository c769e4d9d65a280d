"""All that a loop's body can change: the variables in its reach, and the lists, objects and arrays that they hold."""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...complexes import Complex
from ...stand_ins import Traced
from ...substitutes.objects import Instance
from ..stand_ins import Listed, View

MISSING: Any = object()  # the value of a variable that has none
_LONGEST_SEARCHED = 256


class Slot(NamedTuple):
    """A reference, or the contents of an `owner`, which is a list or an array."""

    get: Callable[[], Any]
    set: Callable[[Any], None]
    owner: Any = None

    def holds(self, value: Any) -> bool:
        """Still, since `get` gave that."""
        now = self.get()
        if isinstance(self.owner, Traced):
            return (now.place, now.shape) == (value.place, value.shape)
        return now is value if self.owner is None else list(map(id, now)) == list(map(id, value))


def _cell(cell: types.CellType) -> Slot:
    def get() -> Any:
        try:
            return cell.cell_contents
        except ValueError:
            return MISSING

    def set(value: Any) -> None:
        cell.cell_contents = value
        if value is MISSING:
            del cell.cell_contents

    return Slot(get, set)


def _array(array: Traced) -> Slot:
    def set(value: Traced) -> None:
        array.place, array.shape = value.place, value.shape

    return Slot(array.copy if type(array) is not Listed else lambda: Listed.of(array), set, array)


def slots_of(body: types.FunctionType) -> list[Slot]:
    found, seen, pending = [], {}, [body]
    while pending:
        if id(thing := pending.pop()) not in seen:
            seen[id(thing)] = thing
            for part in _parts(thing, body.__globals__.get("__builtins__")):
                found += [part] if type(part) is Slot else []
                pending += [part] if type(part) is not Slot else [part.get()] if part.owner is None else []
    return found


def _parts(thing: Any, builtins: Any) -> Iterator[Any]:
    """Its slots, and the other things that may have some."""
    kind = type(thing)
    if kind is types.FunctionType and thing.__globals__.get("__builtins__") is builtins:
        yield from thing.__closure__ or ()
    elif kind is types.CellType:
        yield _cell(thing)
    elif kind is types.MethodType:
        yield from (thing.__func__, thing.__self__)
    elif kind is types.BuiltinMethodType and type(thing.__self__) is list:
        yield thing.__self__
    elif kind is View:
        yield thing.base
    elif kind is Complex:
        yield from (thing.real, thing.imag)
    elif issubclass(kind, Traced) and thing.shape:
        yield _array(thing)
    elif issubclass(kind, Instance):
        real, _, changes = object.__getattribute__(thing, "_parts")
        for name in {**getattr(real, "__dict__", {}), **changes}:
            yield Slot(functools.partial(getattr, thing, name), functools.partial(changes.__setitem__, name))
    elif kind is dict and len(thing) <= _LONGEST_SEARCHED:
        yield from (Slot(functools.partial(thing.get, key), functools.partial(thing.__setitem__, key)) for key in thing)
    elif kind in (list, tuple):
        yield from [Slot(thing.copy, functools.partial(thing.__setitem__, slice(None)), thing)] if kind is list else []
        yield from thing if len(thing) <= _LONGEST_SEARCHED else ()
