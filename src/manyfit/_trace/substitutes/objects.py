"""Modules, and the user's classes and objects, whose attributes are substituted as they are read."""

import abc
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from ..identity import is_users_module

# A class with other special methods is left as it is, since a proxy would not pass them on.
_PASSED_ON = {"init", "post_init", "call", "repr", "str", "eq", "hash", "getstate", "setstate", "setattr", "delattr"}


class Module:
    def __init__(self, module: types.ModuleType, substitute: Callable[[Any], Any]) -> None:
        self._module, self._substitute = module, substitute

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = self._substitute(getattr(self._module, name))
        return found


def _is_plain(kind: type) -> bool:
    """Whether it is the user's own, has methods, and a proxy can stand for it."""
    bases = [base for base in kind.__mro__ if base not in (object, abc.ABC)]
    if type(kind) not in (type, abc.ABCMeta) or not all(is_users_module(base.__module__) for base in bases):
        return False
    members = [item for base in bases for item in vars(base).items()]
    special = {name[2:-2] for name, value in members if name.endswith("__") and inspect.isroutine(value)}
    return bool(bases) and special - {"replace", "annotate_func"} <= _PASSED_ON


is_plain: Callable[[type], bool] = functools.lru_cache(256)(_is_plain)


class Instance:
    """What the function stores in it stays in `changes`, so that no stand-in is left in the user's object."""

    __slots__ = ("_parts",)

    def __init__(self, real: Any, substitute: Callable[[Any], Any], changes: dict[str, Any]) -> None:
        object.__setattr__(self, "_parts", (real, substitute, changes))

    def __getattribute__(self, name: str) -> Any:
        real, substitute, changes = object.__getattribute__(self, "_parts")
        if name in changes:
            return changes[name]
        if name == "__class__":
            return type(real)
        if isinstance(member := getattr(type(real), name, None), property):
            return substitute(member.fget)(self)
        return substitute(getattr(real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        real, substitute, changes = object.__getattribute__(self, "_parts")
        if isinstance(member := getattr(type(real), name, None), property):
            substitute(member.fset)(self, value)
        else:
            changes[name] = value


class CallableInstance(Instance):
    __slots__ = ()

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__call__(*args, **options)


class Class:
    def __init__(self, real: type, substitute: Callable[[Any], Any]) -> None:
        self._real, self._substitute = real, substitute

    def __getattr__(self, name: str) -> Any:
        return self._substitute(getattr(self._real, name))

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._real)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if any("__setattr__" in vars(base) for base in self._real.__mro__[:-1]):  # such as a frozen dataclass
            return self._substitute(self._real(*args, **options))
        made = self._substitute(object.__new__(self._real))
        made.__init__(*args, **options)
        return made
