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

from .complexes import Complex
from .distributions import stand_in_for
from .identity import is_users_module, names_in
from .numpy_rules import MATH_NAMES
from .recorder import SELECTION, BaseRecorder, Traced
from .vectors import Vector, Watched, holds_traced

_MODULES = ("math", "cmath", "numpy", "scipy", "scipy.special", "scipy.stats")
_NUMPY_NAMES = MATH_NAMES | {"phase": "angle", "lgamma": "gammaln", "remainder": "math.remainder"}
_CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "atleast_1d")
_FILLS = {"zeros": 0.0, "empty": 0.0, "ones": 1.0}


class _LikeFloat(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, float) or (isinstance(instance, Traced) and not instance.shape)


@functools.cache
def _conversion(real: type) -> type:
    def convert(cls: type, value: Any = 0) -> Any:
        return value.astype(real) if isinstance(value, Traced) and not value.shape else real(value)

    return _LikeFloat(real.__name__, (), {"__new__": convert, "dtype": np.dtype(real)})


def _example(value: Any) -> Any:
    """A real value of the type that a stand-in stands for."""
    if isinstance(value, Complex):
        return np.zeros((1,) * max(value.real.ndim, value.imag.ndim), complex)[()]
    if isinstance(value, Traced):
        return np.zeros((1,) * value.ndim, value.dtype)[()]
    return np.zeros(1) if isinstance(value, Vector | Watched) else value


class _Module:
    def __init__(self, module: types.ModuleType, substitute: Callable[[Any], Any]) -> None:
        self._module, self._substitute = module, substitute

    def __getattr__(self, name: str) -> Any:
        return self._substitute(getattr(self._module, name))


def _is_users(thing: Any) -> bool:
    return is_users_module(getattr(thing, "__module__", "builtins"))


class Substitution:
    """Call it on a function, or on anything that a function refers to, for the version to use while tracing."""

    def __init__(self, recorder: BaseRecorder) -> None:
        self._recorder = recorder
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._builtins = vars(builtins) | {
            name: self(getattr(builtins, name)) for name in ("float", "complex", "max", "min", "isinstance", "hasattr")
        }
        self._builtins["type"] = lambda value, *rest: type(value, *rest) if rest else self(type(_example(value)))
        self._builtins["__import__"] = lambda *args, **options: self(builtins.__import__(*args, **options))

    def __call__(self, thing: Any) -> Any:
        if isinstance(thing, types.FunctionType) and _is_users(thing):
            return self._copies[id(thing)][1] if id(thing) in self._copies else self._copy(thing)
        if isinstance(thing, types.ModuleType):
            return _Module(thing, self) if thing.__name__ in _MODULES or is_users_module(thing.__name__) else thing
        if (distribution := stand_in_for(thing)) is not None:
            return distribution
        if isinstance(thing, types.MethodType):
            return types.MethodType(self(thing.__func__), thing.__self__)
        if isinstance(thing, functools.partial):
            keywords = {name: self(value) for name, value in thing.keywords.items()}
            return functools.partial(self(thing.func), *map(self, thing.args), **keywords)
        if type(thing) is np.ndarray:
            return thing.view(Watched)
        if thing is float or thing is np.float64 or thing is np.float32:
            return _conversion(thing)
        if thing is complex:
            return _LikeFloat("complex", (), {"__new__": self._complex, "dtype": np.dtype(complex)})
        if callable(thing) and not isinstance(thing, type) and not _is_users(thing):
            return self._library_function(thing)
        return thing

    def of_model(self, model: Callable[..., Any]) -> Callable[..., Any]:
        """A callable object is replaced only here, where nothing but calling it is needed."""
        is_object = isinstance(type(model).__call__, types.FunctionType) and _is_users(type(model))
        return self(model.__call__ if is_object else model)  # type: ignore[operator]

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        space = function.__globals__ | {"__builtins__": self._builtins}
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, space, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        vars(copy).update(vars(function))
        self._copies[id(function)] = function, copy
        space.update({name: self(space[name]) for name in names_in(function.__code__) & function.__globals__.keys()})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a cell that is not filled yet
                cell.cell_contents = self(original.cell_contents)
        return copy

    @staticmethod
    def _complex(cls: type, real: Any = 0, imag: Any = 0) -> Any:
        return real + 1j * imag if holds_traced([real, imag]) else complex(real, imag)

    def _library_function(self, function: Any) -> Any:
        name, home = getattr(function, "__name__", ""), getattr(function, "__module__", None)
        if home in ("numpy", "builtins") and name in ("isinstance", "hasattr", "isscalar", "iterable"):
            return lambda value, *rest: function(_example(value), *rest)
        if home == "numpy" and name in _CONVERSIONS:
            return functools.partial(_convert, function)
        if home == "numpy" and name.removesuffix("_like") in _FILLS:
            return functools.partial(self._filled, function, _FILLS[name.removesuffix("_like")])
        if home == "numpy" and name in ("sum", "dot", "polyval", "interp", "select", "piecewise", "stack", "vstack"):
            return lambda *args, **options: function(*map(_as_vector, args), **options)
        if home == "builtins" and name in ("max", "min"):

            def extreme(a: Any, b: Any) -> Any:
                """Python keeps the first, unless the second is beyond it: NaN is not."""
                return self._recorder.apply("where", b > a if name == "max" else b < a, b, a)

            return lambda *args, **options: (
                functools.reduce(extreme, args) if len(args) > 1 and holds_traced(args) else function(*args, **options)
            )
        if home in ("math", "cmath") and isinstance(function, types.BuiltinFunctionType):
            return functools.partial(self._from_math, function)
        return function

    def _from_math(self, function: Any, *args: Any) -> Any:
        if not holds_traced(args):
            return function(*args)
        name = _NUMPY_NAMES.get(function.__name__, function.__name__)
        if name == "log" and len(args) == 2:
            return np.log(args[0]) / np.log(args[1])
        if function.__module__ == "cmath":
            args = (args[0] + 0j, *args[1:])
        return self._recorder.compute(name, *args)

    def _filled(self, function: Any, value: float, *args: Any, **options: Any) -> Any:
        """An array of points that the function goes on to fill; one of another shape is left real, for parameters."""
        if args and type(args[0]) is tuple and len(args[0]) == 1 and args[0][0] >= SELECTION:
            return Traced(self._recorder, self._recorder.const(value).place, args[0])
        array = function(*args, **options)
        if isinstance(array, np.ndarray) and array.dtype.kind in "fc" and array.size == self._recorder.points > 1:
            self._recorder.computes_in(array.dtype)
            filled = Traced(self._recorder, self._recorder.const(value).place, array.shape)
            return Complex(filled, self._recorder.const(0)) if array.dtype.kind == "c" else filled
        return array


def _as_vector(value: Any) -> Any:
    return Vector(value) if isinstance(value, list | tuple) and holds_traced(value) else value


def _as_type(value: Traced, dtype: np.dtype) -> Any:
    if dtype.kind == "c":
        value.recorder.computes_in(dtype)
        return Complex(value, value.recorder.const(0))
    if value.is_truth or dtype.kind not in "biu":
        return value.astype(dtype, copy=False) if dtype.kind in "biuf" else value
    return value != 0 if dtype.kind == "b" else value.recorder.compute("trunc", value)


def _convert(function: Any, value: Any, *args: Any, **options: Any) -> Any:
    if isinstance(value, Traced):
        dtype = args[0] if args else options.get("dtype")
        converted = value if dtype is None else _as_type(value, np.dtype(dtype))
        return converted.copy() if function is np.array else converted
    if isinstance(value, Complex) and function is np.array:
        return value.copy()
    if isinstance(value, Complex | Vector) or holds_traced(value):
        return _as_vector(value)
    array = function(value, *args, **options)
    return array.view(Watched) if type(array) is np.ndarray else array
