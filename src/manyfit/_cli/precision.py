"""What to ask of a named device that has no float64, in which tables are read."""

from typing import Any

import numpy as np

from .._backends import requested
from .common import say

_ROUNDED = ("sum", "mean", "median", "quantile")  # float32 could pick another extreme, or lose a slice's whole spread
_EXACT_FOR_INTEGERS = ("sum", "min", "max", "argmin", "argmax")


def _lacks_float64(device: str | None) -> bool:
    place = requested(device)
    return place is not None and not place._target.has_float64


def for_fit(device: str | None) -> dict[str, Any]:
    """Further arguments of the call."""
    if not _lacks_float64(device):
        return {}
    say("the device has no float64, so this is computed in float32. --device cpu keeps all digits.")
    return {"dtype": "float32"}


def for_reduction(device: str | None, op: str, dtype: np.dtype) -> dict[str, Any]:
    """Further arguments of the call, for values of that type."""
    name = op.removeprefix("nan")
    if not _lacks_float64(device) or (dtype.kind in "biu" and name in _EXACT_FOR_INTEGERS):
        return {}
    if dtype.char in "efF":
        return {"dtype": "float32"} if name == "quantile" else {}  # several quantiles would ask for float64
    if name in _ROUNDED and dtype.kind != "c":
        return for_fit(device)
    say(f"the device has no float64, and float32 could spoil --op {op}, so this is computed on the CPU.")
    return {"device": "cpu"}
