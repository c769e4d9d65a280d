"""Many small problems at the speed of the hardware, on SIMD CPUs, CUDA and OpenCL.

- Curves: `curve_fit` and `posterior`, with the ready-made `manyfit.models`.
- Shapes: `fit_circle` and the other `fit_` functions.
- Networks: `Population` and `RBM`.
- Reductions: `sum` and its kin under NumPy's names, `summarize`, `reduce_by` and `map_reduce`.
- Devices and files: `devices`, `to_device` and `load`.
- For other libraries: `manyfit.scipy`, `manyfit.sklearn` and `manyfit.xarray`.
"""

# ruff: noqa: F403, F405 (the fits and the reductions are listed in `__all__`)

import importlib as _importlib
import typing as _typing

from ._arrays import DeviceArray, to_device
from ._backends import DeviceError, devices
from ._status import FitWarning, SlowModelWarning, Status

if _typing.TYPE_CHECKING:
    from . import models
    from ._fit import *
    from ._fit.api.posterior import posterior
    from ._fit.results.posterior import Posterior
    from ._loading import load
    from ._nets import Population
    from ._rbm import RBM
    from ._reduce import *

__all__ = [
    "RBM", "DeviceArray", "DeviceError", "FitResult", "FitWarning", "Population", "Posterior", "SlowModelWarning",
    "Status",
    "argmax", "argmin", "curve_fit", "devices", "fit_circle", "fit_circle_3d", "fit_cone", "fit_cylinder",
    "fit_ellipse", "fit_line", "fit_plane", "fit_sphere", "load", "map_reduce", "max", "mean", "median", "min",
    "models", "nanargmax", "nanargmin", "nanmax", "nanmean", "nanmedian", "nanmin", "nanquantile", "nanstd", "nansum",
    "nanvar", "posterior", "quantile", "reduce_by", "std", "sum", "summarize", "to_device", "var",
]  # fmt: skip
__version__ = "0.1.0"

# A family is imported when it is first used, so that no program waits for the ones it leaves alone. The names that
# are not listed here are the reductions.
_HOMES = {
    **dict.fromkeys(["FitResult", "curve_fit", *(name for name in __all__ if name.startswith("fit_"))], "._fit"),
    "posterior": "._fit.api.posterior",
    "Posterior": "._fit.results.posterior",
    "Population": "._nets",
    "RBM": "._rbm",
    "load": "._loading",
}


def __getattr__(name: str) -> _typing.Any:
    if name == "models":
        return _importlib.import_module(".models", __name__)
    if name not in __all__:
        raise AttributeError(f"module 'manyfit' has no attribute {name!r}")
    globals()[name] = found = getattr(_importlib.import_module(_HOMES.get(name, "._reduce"), __name__), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
