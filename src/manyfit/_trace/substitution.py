"""A copy of a user's function that can be traced, although it calls what never reaches NumPy's hooks.

`float(p)`, `math.exp`, `np.asarray(x, float)` and `stats.norm.pdf` demand real numbers at once. The copy has globals
and closures of its own, in which those names stand for versions that let traced values through. Likewise
`isinstance` and its kin answer as they would for real values. No module is changed.
"""

import builtins
import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .distributions import stand_in_for
from .identity import is_users_module, names_in, python_body, substituting
from .recorder import BaseRecorder
from .refusals import mixes_points, run_users
from .stand_ins import StandIn
from .substitutes import numbers, numpys, objects
from .vectors import Watched, holds_traced

_MODULES = (
    "math",
    "cmath",
    "numpy",
    "scipy",
    "scipy.stats",
    "scipy.special",
    "scipy.integrate",
    "scipy.optimize",
    "numpy.linalg",
    "numba",
)
_PLAIN = frozenset({type(None), bool, int, float, complex, str, np.float64, Watched})
_LONGEST_CONTAINER = 64
_BUILTINS = vars(builtins) | numbers.BUILTINS


def _is_copied(module: Any) -> bool:
    """NumPy evaluates its series in plain Python."""
    return is_users_module(module) or str(module).startswith("numpy.polynomial")


def _looping(recorder: BaseRecorder, name: str, *args: Any, **options: Any) -> Any:
    from .arrays import loops

    return loops.BUILTINS[name](recorder, *args, **options)


def _is_solver(function: Any) -> bool:
    return getattr(function, "__name__", "").endswith(("quad", "odeint", "fsolve", "root", "leastsq"))


def _real_only(function: Any, *args: Any, **options: Any) -> Any:
    """A solver would branch on an infinite limit and warn of what it finds there, and prints its callback's errors."""

    def checked(*values: Any) -> Any:
        if holds_traced([found := args[0](*values)]):
            raise mixes_points(function.__name__)
        return found

    if holds_traced(args):
        raise mixes_points(function.__name__)
    return function(checked, *args[1:], **options) if args and callable(args[0]) else function(*args, **options)


class Substitution:
    """Call it on a function, or on anything that a function refers to, for the version to use while tracing."""

    def __init__(self, recorder: BaseRecorder) -> None:
        self._recorder = recorder
        self._known: dict[int, tuple[Any, Any]] = {}
        self._changes: list[dict[str, Any]] = []  # to the user's objects
        self._builtins = _BUILTINS.copy()
        self._builtins["type"] = lambda value, *rest: (
            type(value, *rest) if rest else self(numbers.example(value).__class__)
        )
        self._builtins["__import__"] = lambda *args, **options: self(builtins.__import__(*args, **options))
        for name in ("range", "enumerate", "zip") if recorder.is_model else ():
            self._builtins[name] = functools.partial(_looping, recorder, name)

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        for changes in self._changes:
            changes.clear()
        token = substituting.set(self)
        try:
            return run_users(self.of_model(function), *map(self, args))
        finally:
            substituting.reset(token)

    def of_model(self, model: Any) -> Callable[..., Any]:
        """Any callable object is replaced here, where nothing but calling it is needed."""
        is_object = isinstance(type(model).__call__, types.FunctionType) and is_users_module(type(model).__module__)
        return self(model.__call__ if is_object else model)

    def __call__(self, thing: Any) -> Any:
        if type(thing) in _PLAIN or issubclass(type(thing), StandIn | objects.Instance):
            return thing
        if id(thing) not in self._known:
            self._known[id(thing)] = thing, thing  # in case it holds itself
            self._known[id(thing)] = thing, self._substitute(thing)
        return self._known[id(thing)][1]

    def _substitute(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is types.FunctionType and _is_copied(thing.__globals__.get("__name__")):
            return self._copy(thing)
        if isinstance(thing, types.ModuleType):
            is_known = thing.__name__ in _MODULES or _is_copied(thing.__name__)
            return objects.Module(thing, self) if is_known else thing
        if kind is np.ndarray:
            return thing.view(Watched)
        if thing is np.r_ or thing is np.c_:
            return numpys.Joining(thing)
        if kind in (dict, list, tuple):
            return self._container(thing)
        if (distribution := stand_in_for(thing)) is not None:
            return distribution
        if kind is types.MethodType:
            owner = thing.__self__
            return types.MethodType(self(thing.__func__), self(owner) if objects.is_plain(type(owner)) else owner)
        if isinstance(thing, functools.partial):
            keywords = {name: self(value) for name, value in thing.keywords.items()}
            return functools.partial(self(thing.func), *map(self, thing.args), **keywords)
        if isinstance(thing, type):
            return self._class(thing)
        if (body := python_body(thing)) is not None:
            is_scalar = not hasattr(thing, "py_func")
            return functools.partial(numpys.vectorized, self._recorder, thing, self(body)) if is_scalar else self(body)
        if kind.__module__.startswith("numpy.polynomial") and hasattr(thing, "mapparms"):
            return numpys.Series(thing, self)
        if objects.is_plain(kind):
            self._changes.append({})
            return (objects.CallableInstance if callable(thing) else objects.Instance)(thing, self, self._changes[-1])
        return self._library_function(thing) if callable(thing) else thing

    def _container(self, thing: Any) -> Any:
        """A copy, if it holds functions. One that holds data may be changed, and must stay the same object."""
        values = thing.values() if type(thing) is dict else thing
        if len(thing) > _LONGEST_CONTAINER or not any(
            callable(v) or objects.is_plain(type(v)) or stand_in_for(v) for v in values
        ):
            return thing
        return (
            dict(zip(thing, map(self, values), strict=True)) if type(thing) is dict else type(thing)(map(self, values))
        )

    def _class(self, kind: type) -> Any:
        if kind in (float, complex, np.float64, np.float32):
            return numbers.conversion(kind)
        if kind is np.vectorize:
            return numpys.Vectorize(self._recorder, kind)
        if kind is np.poly1d or (kind.__module__.startswith("numpy.polynomial") and hasattr(kind, "mapparms")):
            return numpys.Series(kind, self)
        if kind.__name__ == "prange" and kind.__module__.startswith("numba"):
            return self._builtins["range"]
        return objects.Class(kind, self) if objects.is_plain(kind) else kind

    def _library_function(self, function: Any) -> Any:
        home = getattr(function, "__module__", None)
        if home == "builtins":
            name = getattr(function, "__name__", "")
            return self._builtins.get(name, function) if function is vars(builtins).get(name) else function
        if str(home).startswith(("scipy.integrate", "scipy.optimize")) and _is_solver(function):
            return functools.partial(_real_only, function)
        if function is np.frompyfunc:
            return numpys.Vectorize(self._recorder, function)
        if home in ("math", "cmath") and isinstance(function, types.BuiltinFunctionType):
            return functools.partial(numbers.from_math, function)
        is_numpys = home in ("numpy", "numpy.linalg") and not isinstance(function, np.poly1d)
        return (
            numpys.for_function(self._recorder, function) if is_numpys or isinstance(function, np.ufunc) else function
        )

    def _code_of(self, function: types.FunctionType) -> types.CodeType:
        return function.__code__

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        space = function.__globals__ | {"__builtins__": self._builtins}
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(self._code_of(function), space, function.__name__, None, cells)
        vars(copy).update(vars(function))
        self._known[id(function)] = function, copy
        copy.__defaults__ = function.__defaults__ and tuple(map(self, function.__defaults__))
        copy.__kwdefaults__ = function.__kwdefaults__ and {k: self(v) for k, v in function.__kwdefaults__.items()}
        space.update({name: self(space[name]) for name in names_in(function.__code__) & function.__globals__.keys()})
        for name, cell, original in zip(function.__code__.co_freevars, cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a cell that is not filled yet
                cell.cell_contents = original.cell_contents if name == "__class__" else self(original.cell_contents)
        return copy
