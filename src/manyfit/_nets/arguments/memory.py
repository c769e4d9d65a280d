"""Finding what a function carries from one call to the next. A kernel would freeze it at its first value."""

import functools
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..._trace.identity import is_users_module, names_in

_MOST_OBJECTS = 512
_MOST_ITEMS = 64  # of a container
_LARGEST_ARRAY = 4096
_NUMBERS = bool, int, float, np.generic
_GENERATORS = random.Random, np.random.RandomState, np.random.Generator

Part = tuple[str, Any]


def carried(function: Any, call: Callable[[np.ndarray], np.ndarray | None], probes: np.ndarray) -> str | None:
    """What it does, in words, if a repeated call changes anything further or gives another result.

    So it may overwrite an attribute before it reads it, or fill a cache.
    """
    for probe in probes:
        before = _snapshot(function)
        first, between = call(probe), _snapshot(function)
        second, after = call(probe), _snapshot(function)
        if name := _changed(between, after):
            return f"it changes {name} with each call"
        if first is not None and second is not None and not np.array_equal(first, second, equal_nan=True):
            name = _changed(before, between)
            return f"it remembers {name} from its last call" if name else "the same arguments give different results"
    return None


def _changed(earlier: dict[str, Any], later: dict[str, Any]) -> str | None:
    return next((name for name, value in later.items() if earlier.get(name, value) != value), None)


def _snapshot(function: Any) -> dict[str, Any]:
    """The values that its names lead to, the nearest first."""
    values: dict[str, Any] = {}
    parts: list[Part] = [("self", function)]
    seen, names = set[int](), set[str]()
    for name, part in parts:
        if (value := _value(part)) is not None:
            name = "the state of a random generator" if isinstance(part, _GENERATORS) else name
            values[name] = *values.get(name, ()), value
        if not isinstance(part, _NUMBERS) and id(part) not in seen and len(seen) < _MOST_OBJECTS:
            seen.add(id(part))
            parts += _parts(name, part, names)
    return values


def _value(thing: Any) -> Any:
    if isinstance(thing, _NUMBERS):
        return repr(thing)  # as text, NaN equals itself
    if isinstance(thing, np.ndarray):
        return thing.tobytes() if thing.size <= _LARGEST_ARRAY and not thing.dtype.hasobject else None
    if isinstance(thing, np.random.Generator):
        return _state(thing.bit_generator.state)
    if isinstance(thing, np.random.RandomState):
        return _state(thing.get_state(legacy=False))
    if type(thing) is random.Random:
        return thing.getstate()
    return len(thing) if isinstance(thing, list | dict | set | deque) else None


def _state(state: Any) -> Any:
    return [_state(each) for each in state.values()] if isinstance(state, dict) else _value(state)


def _parts(name: str, thing: Any, names: set[str]) -> Iterable[Part]:
    """`names` gathers those of the code that was met, since only they are worth following into a module or a class."""
    if isinstance(thing, FunctionType):
        if not is_users_module(thing.__module__):
            return ()
        names |= names_in(thing.__code__)
        return _referred_to(thing)
    if isinstance(thing, functools.partial):
        return [(name, thing.func), *(("an argument", each) for each in thing.args), *thing.keywords.items()]
    if isinstance(thing, MethodType):
        return [(name, thing.__func__), ("self", thing.__self__)]
    if isinstance(owner := getattr(thing, "__self__", None) if callable(thing) else None, _GENERATORS):
        return [(name, owner)]
    if isinstance(thing, dict | list | tuple | deque):
        items = thing.items() if isinstance(thing, dict) else enumerate(thing)
        return [(f"{name}[{key!r}]", each) for key, each in itertools.islice(items, _MOST_ITEMS)]
    if isinstance(thing, ModuleType | type):
        return [(f"{name}.{key}", vars(thing)[key]) for key in sorted(vars(thing).keys() & {*names, "__call__"})]
    kinds = [kind for kind in type(thing).__mro__ if is_users_module(kind.__module__)]
    if not kinds and type(thing).__name__ != "SimpleNamespace":
        return ()
    slots = {key: getattr(thing, key, None) for kind in kinds for key in vars(kind).get("__slots__", ())}
    attributes = slots | getattr(thing, "__dict__", {})
    return [*((f"{name}.{key}", each) for key, each in attributes.items()), *((k.__name__, k) for k in kinds)]


def _referred_to(function: FunctionType) -> Iterator[Part]:
    code, space = function.__code__, function.__globals__
    yield from ((name, space[name]) for name in sorted(names_in(code) & space.keys()))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # it is not filled yet
            continue
    yield from zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    yield from (function.__kwdefaults__ or {}).items()
