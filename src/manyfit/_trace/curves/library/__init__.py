"""NumPy's and SciPy's functions that move or mix values. Each takes the recorder, and then the function's arguments."""

from collections.abc import Callable
from typing import Any

from . import arrays, convolutions, fourier, grids, interpolation, matrices, reductions, solvers

_MODULES = (arrays, reductions, matrices, convolutions, fourier, interpolation, grids, solvers)

# By the package that is the function's home, such as "scipy.signal", and then by name.
_RULES: dict[str, dict[str, Callable[..., Any]]] = {}
for _module in _MODULES:
    for _package, _rules in _module.RULES.items():
        _RULES.setdefault(_package, {}).update(_rules)


def rule_for(function: Any, name: str | None = None) -> Callable[..., Any] | None:
    package, *inner = str(getattr(function, "__module__", "")).split(".")
    home = f"{package}.{inner[0]}" if inner and f"{package}.{inner[0]}" in _RULES else package
    return _RULES.get(home, {}).get(name or getattr(function, "__name__", ""))
