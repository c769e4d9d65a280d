"""What a user's function is made of, as far as its names show: its code, its helpers' code and its switches."""

import functools
import linecache
import sys
from contextvars import ContextVar
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = frozenset({"manyfit", "numpy", "scipy", "pandas", "numba", *sys.stdlib_module_names}) - {"__main__"}
_TYPE_TESTS = frozenset({"isinstance", "type", "hasattr", "isscalar", "iterable"})
_MOST_PARTS = 256


# While a function runs as a substituted copy: its `Substitution`.
substituting: ContextVar[Any] = ContextVar("substituting", default=None)


def substituted(function: Any) -> Any:
    """For a user's function that our own code calls, perhaps while it is traced."""
    substitution = substituting.get()
    return function if substitution is None else substitution.of_model(function)


def python_body(thing: Any) -> Any:
    """The function inside an `np.vectorize`, or inside numba's `jit` or `vectorize`. None for anything else."""
    home = type(thing).__module__
    if home.startswith("numba."):
        return getattr(getattr(thing, "_dispatcher", thing), "py_func", None)
    return getattr(thing, "pyfunc", None) if home.startswith("numpy") else None


def is_users_module(name: Any) -> bool:
    return str(name).partition(".")[0] not in _LIBRARIES


def calling_frame() -> FrameType:
    """The innermost that is not ours."""
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ("manyfit", "functools"):
        frame = frame.f_back
    return frame


def has_source() -> bool:
    """Whether the code that is being traced has, so that its loops can be rewritten."""
    frame = calling_frame()
    return bool(linecache.getlines(frame.f_code.co_filename, frame.f_globals))


@functools.lru_cache(1024)
def names_in(code: CodeType) -> frozenset[str]:
    return frozenset(code.co_names).union(*(names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def fingerprint(function: Any) -> tuple[Any, ...]:
    """Equal for two functions that differ only in the numbers and arrays that they capture. It holds no data."""
    found: list[Any] = []
    parts, seen = [function], set()
    for part in parts:
        kind = type(part)
        if kind is ModuleType:
            continue
        if kind is float or kind is int:
            found.append(part == 0)
        elif kind is bool or kind is str or part is None:
            found.append(part)
        elif id(part) not in seen and len(parts) < _MOST_PARTS:
            seen.add(id(part))
            is_own = kind is FunctionType and is_users_module(part.__module__)
            found.append(part.__code__ if is_own else id(part.__code__) if kind is FunctionType else kind)
            parts += _referred_to(part) if is_own else _held_by(part)
    return tuple(found)


def _referred_to(function: FunctionType) -> list[Any]:
    space = function.__globals__
    parts = [space[name] for name in names_in(function.__code__) if name in space]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:  # it is not filled yet
            continue
    return [*parts, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _held_by(thing: Any) -> list[Any]:
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if (body := python_body(thing)) is not None:
        return [body]
    if type(thing) in (dict, tuple) and len(thing) <= 16:
        return list(thing.values() if type(thing) is dict else thing)
    if is_users_module(type(thing).__module__):
        return [vars(type(thing)).get("__call__"), *getattr(thing, "__dict__", {}).values()]
    return []


def asks_for_types(fingerprint: tuple[Any, ...]) -> bool:
    """Or is numba's, which would try to compile itself for stand-ins."""
    return any(
        not _TYPE_TESTS.isdisjoint(names_in(part))
        if type(part) is CodeType
        else isinstance(part, type) and part.__module__.startswith("numba.")
        for part in fingerprint
    )
