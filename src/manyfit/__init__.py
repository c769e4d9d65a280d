"""Many small problems at the speed of the hardware, on SIMD CPUs, CUDA and OpenCL."""

import importlib as _importlib
import typing as _typing

from ._arrays import DeviceArray, to_device
from ._backends import DeviceError, devices
from ._status import FitWarning, Status

if _typing.TYPE_CHECKING:
    from . import models
    from ._fit import FitResult, curve_fit, fit_circle, fit_circle_3d, fit_sphere
    from ._loading import load
    from ._nets import Population
    from ._rbm import RBM
    from ._reduce import (
        argmax,
        argmin,
        map_reduce,
        max,
        mean,
        min,
        nanargmax,
        nanargmin,
        nanmax,
        nanmean,
        nanmin,
        nanstd,
        nansum,
        nanvar,
        std,
        sum,
        summarize,
        var,
    )

__all__ = [
    "RBM", "DeviceArray", "DeviceError", "FitResult", "FitWarning", "Population", "Status", "argmax", "argmin",
    "curve_fit", "devices", "fit_circle", "fit_circle_3d", "fit_sphere", "load", "map_reduce", "max", "mean", "min",
    "models", "nanargmax", "nanargmin", "nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar", "std", "sum",
    "summarize", "to_device", "var",
]  # fmt: skip
__version__ = "0.1.0"

# A family is imported when it is first used, so that no program waits for the ones it leaves alone.
_FAMILIES = {
    "_fit": ("FitResult", "curve_fit", "fit_circle", "fit_circle_3d", "fit_sphere"),
    "_reduce": (
        *("argmax", "argmin", "max", "mean", "min", "std", "sum", "var"),
        *("nanargmax", "nanargmin", "nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar"),
        *("map_reduce", "summarize"),
    ),
    "_nets": ("Population",),
    "_rbm": ("RBM",),
    "_loading": ("load",),
}
_HOMES = {name: family for family, names in _FAMILIES.items() for name in names}


def __getattr__(name: str) -> _typing.Any:
    if name == "models":
        return _importlib.import_module(".models", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'manyfit' has no attribute {name!r}")
    globals()[name] = found = getattr(_importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
