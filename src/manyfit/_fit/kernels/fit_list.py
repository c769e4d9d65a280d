"""Which fits a launch works on: the slots from `first` to `stop`, each a fit's number or, if `is_listed`, a place in a
list. Lists come from groups of one length, from `where`, and from an attempt that left some fits in doubt.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ... import _lang as lang
from ..._backends import Arguments, Memory
from ..._lang import I32, Value


class FitList(NamedTuple):
    """On the host. `count`, which lies on the device, may end the list before `stop`."""

    first: int
    stop: int
    list: Memory | None = None
    count: Memory | None = None  # type: ignore[assignment]

    @property
    def room(self) -> int:
        return self.stop - self.first

    def pieces(self, most: int) -> Iterator[FitList]:
        return (self._replace(first=k, stop=min(self.stop, k + most)) for k in range(self.first, self.stop, most))

    def to_work_on(self, unread: Memory) -> Arguments:
        """A kernel must be given some buffer, even one that it will not read."""
        bounds = {"first": self.first, "stop": self.stop, "is_listed": self.list is not None}
        return {**bounds, "list": self.list or unread, "list_count": self.count or unread}

    def to_append_to(self, name: str) -> Arguments:
        return {name: self.list, f"{name}_count": self.count}


def slot_range() -> tuple[Value, Value]:
    stop = lang.scalar("stop", I32)
    listed = lang.buffer("list_count", I32).get(0, lang.scalar("is_listed", I32) != 0, stop)
    return lang.scalar("first", I32), lang.minimum(stop, listed)


def fit_in(slot: Value) -> Value:
    return lang.buffer("list", I32).get(slot, lang.scalar("is_listed", I32) != 0, slot)


def append(name: str, fit: Value) -> Value:
    """Add a fit to a list, and return its place. The order is left to chance, which no fit's result depends on."""
    place = lang.buffer(f"{name}_count", I32).atomic_add(0, 1)
    lang.buffer(name, I32)[place] = fit
    return place


class WorkItems:
    """The launch's work, numbered from zero: a task for each slot, or for each of its trial starts."""

    def __init__(self, tries_starts: bool) -> None:
        self._first, stop = slot_range()
        self._each = lang.scalar("trial_starts", I32) if tries_starts else lang.constant(1, I32)
        self.count = (stop - self._first) * self._each

    def fit(self, task: Value) -> Value:
        return fit_in(self._first + task // self._each)

    def trial_start(self, task: Value) -> Value:
        return task % self._each
