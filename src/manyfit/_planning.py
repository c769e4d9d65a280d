"""The one place where tests and sweeps force a plan that the shape of their data would not choose."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

Planner = TypeVar("Planner", bound=Callable[..., Any])

_overrides: dict[Callable[..., Any], Callable[..., Any]] = {}
_forgetters: list[Callable[[], None]] = []


def overridable(planner: Planner) -> Planner:
    """Marks a pure function that chooses a plan, or a limit that one keeps to. `__wrapped__` is its own choice."""

    @functools.wraps(planner)
    def choose(*args: Any) -> Any:
        return _overrides.get(choose, planner)(*args)

    return cast(Planner, choose)


def holds_plans(forget: Callable[[], None]) -> None:
    """Whatever remembers a plan says here how it is emptied."""
    _forgetters.append(forget)


def _set(overrides: Mapping[Any, Callable[..., Any]]) -> None:
    _overrides.clear()
    _overrides.update(overrides)
    for forget in _forgetters:
        forget()


@contextlib.contextmanager
def override(planners: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """In this block, and in all threads, each overridable function gives way to the one beside it."""
    before = dict(_overrides)
    _set({**before, **planners})
    try:
        yield
    finally:
        _set(before)
