"""`i in doses`, `doses[i]` and `doses.get(i, 0)`, where the key is a stand-in: it is compared with every key."""

import functools
import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from ...refusals import TraceError
from ...stand_ins import Traced
from ...vectors import holds_traced
from ..stand_ins import Recorder, as_array

_MOST_KEYS = 256


def _is_key(key: Any) -> bool:
    """A number or a tuple of numbers, of which one at least is traced."""
    parts = key if type(key) is tuple else (key,)
    return holds_traced(parts) and all(map(_is_number, parts))


def _is_number(value: Any) -> bool:
    return not value.shape if isinstance(value, Traced) else isinstance(value, numbers.Real | np.bool_)


def _real(r: Recorder, key: Any) -> Any:
    return tuple(map(r.real, key)) if type(key) is tuple else r.real(key)


def _matches(key: Any, candidates: Iterable[Any]) -> list[tuple[Any, Traced]]:
    """Those that it may equal, each with the condition that it does."""
    parts, found = key if type(key) is tuple else (key,), list[tuple[Any, Traced]]()
    for candidate in candidates:
        if isinstance(candidate, tuple) != isinstance(key, tuple) or candidate is None or isinstance(candidate, str):
            continue
        others = candidate if isinstance(candidate, tuple) else (candidate,)
        if not all(map(_is_number, others)) or len(found) == _MOST_KEYS:
            raise TraceError(f"it looks for a key among more than {_MOST_KEYS}, or not among numbers. Index an array.")
        if len(others) == len(parts):
            found.append((candidate, functools.reduce(operator.and_, map(operator.eq, parts, others))))
    return found


def is_in(r: Recorder, item: Any, container: Any) -> Any:
    is_hashed = isinstance(container, Mapping | Set)
    if not _is_key(item) or not (is_hashed or isinstance(container, list | tuple | range | np.ndarray | Traced)):
        return item in container
    if r.is_real(item) and r.is_real(container):
        return _real(r, item) in (container if is_hashed else r.real(container))
    if isinstance(container, np.ndarray | Traced):
        return np.any(as_array(r, container) == item)
    if isinstance(container, range) and isinstance(item, Traced) and container:
        low, high = sorted((container[0], container[-1]))
        return (low <= item) & (item <= high) & ((item - low) % abs(container.step) == 0)
    return functools.reduce(operator.or_, (holds for _, holds in _matches(item, container)), False)


def _chosen(r: Recorder, mapping: Mapping[Any, Any], key: Any, otherwise: Any) -> Any:
    """`otherwise` is NaN where the function would raise."""
    matches = _matches(key, mapping)
    values = [mapping[candidate] for candidate, _ in matches]
    if otherwise is None or any(
        value is None or isinstance(value, str | Mapping) or callable(value) for value in values
    ):
        raise TraceError("a key that changes may find no number in a dict. Give get() a default, and keep numbers.")
    found = as_array(r, otherwise)
    for (_, holds), value in zip(matches, values, strict=True):
        found = r.compute("where", holds, as_array(r, value), found)
    return found


def value_of(r: Recorder, mapping: Mapping[Any, Any], key: Any) -> Any:
    if not _is_key(key) or hasattr(mapping, "__missing__"):
        return mapping[key]
    return mapping[_real(r, key)] if r.is_real(key) else _chosen(r, mapping, key, math.nan)


def got(r: Recorder, mapping: Mapping[Any, Any], key: Any, default: Any = None, /) -> Any:
    if not _is_key(key):
        return mapping.get(key, default)
    return mapping.get(_real(r, key), default) if r.is_real(key) else _chosen(r, mapping, key, default)
