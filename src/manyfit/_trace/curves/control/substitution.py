"""The copy of a user's function in which loops, SciPy's functions and its interpolants take stand-ins."""

import builtins
import functools
import types
from typing import Any

import numpy as np

from ...distributions import stand_in_for
from ...identity import is_users_module
from ...stand_ins import SELECTION, StandIn, Traced
from ...substitutes import numpys, objects
from ...substitution import Substitution
from ...vectors import Watched, holds_traced
from ..library import rule_for
from ..library.arrays import in_shape, shape_from
from ..library.interpolation import evaluator
from ..library.solvers import CALLING
from ..stand_ins import Listed, Recorder, as_array
from . import keys, source, turns
from .running import Hooks

_FILLS = {"zeros": 0.0, "empty": 0.0, "ones": 1.0, "full": None}
_CALLING = [rule for rules in CALLING.values() for rule in rules.values()]


class _Interpolant:
    """One of SciPy's objects, which may now be called on stand-ins."""

    def __init__(self, real: Any, substitution: "CurveSubstitution") -> None:
        self.real, self._substitution = real, substitution

    def __call__(self, *args: Any, **options: Any) -> Any:
        r = self._substitution.recorder
        if r.is_real([*args, *options.values()]):
            return self.real(*r.real(args), **r.real(options))
        rule = evaluator(r, self.real)
        return r.by_rule(
            rule and (lambda _, *args, **options: rule(*args, **options)), type(self.real).__name__, args, options
        )

    def __getattr__(self, name: str) -> Any:
        if name == "ev":
            return functools.partial(self, grid=False)
        if isinstance(found := getattr(self.real, name), types.MethodType):
            return lambda *args, **options: self._substitution(found(*args, **options))
        return found


class CurveSubstitution(Substitution):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.recorder, self.hooks = recorder, Hooks(recorder, self.called)
        self._builtins |= {name: functools.partial(function, recorder) for name, function in turns.BUILTINS.items()}
        self._builtins |= {source.HOOKS: self.hooks, "sum": self._sum, "map": self._map}

    def called(self, function: Any) -> Any:
        """For a callable that the function found where substitution did not look."""
        kind = type(function)
        if function is int or function is list:
            return self._int if function is int else self._list
        if kind is types.BuiltinMethodType and isinstance(function.__self__, np.ndarray):
            return functools.partial(self._method, function.__self__, function.__name__)
        if kind is types.BuiltinMethodType and isinstance(function.__self__, dict) and function.__name__ == "get":
            return functools.partial(keys.got, self.recorder, function.__self__)
        if kind is types.MethodType:
            owner = self._interpolant(function.__self__)
            return self(function) if owner is None else getattr(owner, function.__name__)
        if kind is types.FunctionType or self._interpolant(function):
            return self(function)
        is_users = is_users_module(kind.__module__) and isinstance(getattr(kind, "__call__", None), types.FunctionType)  # noqa: B004
        return self.of_model(function) if is_users else function

    def _interpolant(self, thing: Any) -> _Interpolant | None:
        return (
            _Interpolant(thing, self)
            if type(thing).__module__.startswith("scipy.interpolate") and callable(thing)
            else None
        )

    def _substitute(self, thing: Any) -> Any:
        if type(thing) is types.FunctionType and thing.__globals__.get("__builtins__") is self._builtins:
            return thing
        if isinstance(thing, types.ModuleType) and thing.__name__.startswith("scipy."):
            return objects.Module(thing, self)
        is_scipys = callable(thing) and str(getattr(thing, "__module__", "")).startswith("scipy.")
        if is_scipys and not isinstance(thing, np.ufunc) and (rule := rule_for(thing)) is not None:
            return functools.partial(self._from_scipy, thing, rule)
        if is_scipys and type(thing) is types.FunctionType and stand_in_for(thing) is None:
            return functools.partial(self._unknown, thing)
        return self._interpolant(thing) or super()._substitute(thing)

    def _code_of(self, function: types.FunctionType) -> types.CodeType:
        return source.rewritten(function)

    def _from_scipy(self, real: Any, rule: Any, /, *args: Any, **options: Any) -> Any:
        r, args = self.recorder, tuple(each.real if isinstance(each, _Interpolant) else each for each in args)
        if rule not in _CALLING and r.is_real([*args, *options.values()]):
            found = real(*r.real(args), **r.real(options))
            return found.view(Watched) if type(found) is np.ndarray else self._interpolant(found) or found
        return r.by_rule(rule, real.__name__, args, options)

    def _unknown(self, real: Any, /, *args: Any, **options: Any) -> Any:
        """It may be plain NumPy inside. If it is not, the refusal names it."""
        r = self.recorder
        if r.is_real([*args, *options.values()]):
            return real(*r.real(args), **r.real(options))
        try:
            return real(*args, **options)
        except TypeError:
            return r.by_rule(None, real.__name__, args, options)

    def _library_function(self, function: Any) -> Any:
        r, name = self.recorder, getattr(function, "__name__", "")
        if getattr(function, "__module__", None) != "numpy":
            return super()._library_function(function)
        if name.removesuffix("_like") in _FILLS or name in ("eye", "identity"):
            return functools.partial(self._make, function)
        if name in numpys.CONVERSIONS:
            convert = super()._library_function(function)
            return lambda value, *args, **options: (
                as_array(r, r.gathered(value))
                if function is np.fromiter and not r.is_real(value)
                else convert(r.gathered(value), *args, **options)
            )
        if rule_for(function) is not None and not isinstance(
            function, np.ufunc
        ):  # NumPy's hook sees only some arguments
            return functools.partial(self._from_numpy, function)
        return super()._library_function(function)

    def _from_numpy(self, function: Any, /, *args: Any, **options: Any) -> Any:
        if holds_traced([*args, *options.values()]):
            return self.recorder.array_function(function, *args, **options)
        return function(*args, **options)

    def _method(self, array: np.ndarray, name: str, *args: Any, **options: Any) -> Any:
        return getattr(as_array(self.recorder, array) if holds_traced([*args, *options.values()]) else array, name)(
            *args, **options
        )

    def _make(self, function: Any, *args: Any, **options: Any) -> Any:
        """An array that the function may go on to fill."""
        r, kind = self.recorder, function.__name__.removesuffix("_like")
        if kind not in _FILLS:
            return r.lift(function(*r.real(args), **options))
        given = dict(zip(("shape", *["fill_value"] * (kind == "full"), "dtype"), args, strict=False), **options)
        like = r.gathered(args[0]) if function.__name__.endswith("_like") else None
        fill, shape = (
            given.get("fill_value", _FILLS[kind]),
            shape_from(r, given["shape"] if like is None else options.get("shape", np.shape(like))),
        )
        model = like if like is not None else r.gathered(fill)
        dtype = np.dtype(given.get("dtype") or (model.dtype if isinstance(model, StandIn) else np.asarray(model).dtype))
        if dtype.kind not in "bfc" and max(shape, default=0) < SELECTION and r.is_real(fill):
            return np.full(shape, r.real(fill), dtype).view(Watched)
        r.computes_in(dtype)
        filled = as_array(r, fill)
        return in_shape(
            filled != 0 if dtype.kind == "b" else filled + 0j if dtype.kind == "c" else filled * 1.0, shape
        ).copy()

    def _int(self, *args: Any, **options: Any) -> Any:
        r = self.recorder
        if not holds_traced(args) or r.is_real(args):
            return int(*r.real(args), **options)
        return r.compute("trunc", args[0].item())

    def _list(self, *args: Any) -> Any:
        is_long = args and isinstance(args[0], Traced) and args[0].shape > (16,)
        return Listed.of(args[0]) if is_long else list(*args)

    def _sum(self, values: Any, start: Any = 0) -> Any:
        return start + np.sum(values, 0) if isinstance(values, StandIn) else builtins.sum(values, start)  # type: ignore[call-overload]

    def _map(self, function: Any, *iterables: Any) -> Any:
        items = self._builtins["zip"](*iterables)
        if not isinstance(items, turns.Turns):
            return map(function, *iterables)
        return self.hooks.each(items, lambda each: self.called(function)(*each))
