"""Stand-ins for the distributions of `scipy.stats` and for SciPy's functions that demand real numbers at once."""

import functools
import types
from collections.abc import Callable
from typing import Any

from .refusals import TraceError
from .vectors import holds_traced

_SPECIAL = ("factorial", "spherical_jn", "spherical_yn")


class _Distribution:
    """It is the real one, unless a method meets a traced value. `frozen` are its arguments and keywords."""

    def __init__(self, real: Any, frozen: tuple[tuple[Any, ...], dict[str, Any]] | None = None) -> None:
        self._real, self._frozen = real, frozen

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _Distribution(self._real, (args, options))

    freeze = __call__

    def __getattr__(self, name: str) -> Any:
        if name in ("pdf", "logpdf", "pmf", "logpmf", "cdf", "sf") and hasattr(self._real, name):
            return functools.partial(self._evaluate, name)
        return getattr(self._real(*self._frozen[0], **self._frozen[1]) if self._frozen else self._real, name)

    def _evaluate(self, method: str, /, *args: Any, **options: Any) -> Any:
        from . import densities

        if self._frozen:
            if len(args) + len(options) != 1:
                raise TypeError(f"{method} of a frozen distribution takes one argument.")
            args, options = (*args, *options.values(), *self._frozen[0]), self._frozen[1]
        if not holds_traced([*args, *options.values()]):
            return getattr(self._real, method)(*args, **options)
        name = type(self._real).__name__.removesuffix("_gen")
        if name not in densities.FAMILIES:
            raise TraceError(f"it uses scipy.stats.{name}. These compile: {', '.join(densities.FAMILIES)}.")
        point, shapes = "k" if name == "poisson" else "x", (self._real.shapes or "").replace(",", " ").split()
        names = [point, *shapes, "loc", *["scale"] * (name != "poisson")]
        given = dict(zip(names, args, strict=False), **options)
        if len(given) < len(args) + len(options) or not {point, *shapes} <= given.keys() <= {*names}:
            raise TypeError(f"{name}.{method} takes {', '.join(names)}.")
        shapes = [given[shape] for shape in shapes]
        return densities.evaluate(name, method, given[point], shapes, given.get("loc", 0), given.get("scale", 1))


def _special(real: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if not holds_traced([*args, *options.values()]):
        return real(*args, **options)
    import inspect

    given = inspect.signature(real).bind(*args, **options).arguments
    if given.pop("exact", False) or given.pop("derivative", False) or given.pop("extend", "zero") != "zero":
        raise TraceError(f"it uses {real.__name__} with an option. Only the plain function compiles.")
    recorder = next((each.recorder for each in given.values() if hasattr(each, "recorder")), None)
    return recorder.compute(real.__name__, *given.values()) if recorder else real(*args, **options)


def stand_in_for(thing: Any) -> Any:
    """For a distribution, frozen or not, for one of its methods, or for such a function. None for anything else."""
    if isinstance(thing, types.MethodType):
        owner = stand_in_for(thing.__self__)
        return None if owner is None else getattr(owner, thing.__name__)
    if isinstance(thing, types.FunctionType):
        is_special = thing.__name__ in _SPECIAL and str(thing.__module__).startswith("scipy.special")
        return functools.partial(_special, thing) if is_special else None
    kind = type(thing)
    if not str(kind.__module__).startswith("scipy.stats"):
        return None
    if kind.__name__ in ("rv_continuous_frozen", "rv_discrete_frozen"):
        return _Distribution(thing.dist, (thing.args, thing.kwds)) if stand_in_for(thing.dist) else None
    return _Distribution(thing) if hasattr(kind, "_argcheck") and kind.__name__.endswith("_gen") else None
