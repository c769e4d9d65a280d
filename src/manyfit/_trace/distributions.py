"""Stand-ins for the distributions of `scipy.stats`, whose methods demand real numbers at once."""

import math
import types
from typing import Any

import numpy as np

from .vectors import holds_traced


class _Normal:
    """scipy.stats.norm, frozen or not."""

    def __init__(self, real: Any, loc: Any = 0.0, scale: Any = 1.0) -> None:
        self._real, self._loc, self._scale = real, loc, scale

    def __call__(self, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        return _Normal(self._real, loc, scale)

    def __getattr__(self, name: str) -> Any:
        def method(x: Any, loc: Any = self._loc, scale: Any = self._scale) -> Any:
            if not holds_traced([x, loc, scale]) or name not in ("pdf", "logpdf", "cdf", "sf"):
                return getattr(self._real, name)(x, loc, scale)
            z = (x - loc) / scale
            if name in ("cdf", "sf"):
                return z.recorder.compute("ndtr", z if name == "cdf" else -z)
            area = scale * math.sqrt(2 * math.pi)
            return np.exp(-0.5 * z**2) / area if name == "pdf" else -0.5 * z**2 - np.log(area)

        return method


def stand_in_for(thing: Any) -> Any:
    """For a distribution or one of its methods. None for anything else."""
    if isinstance(thing, types.MethodType):
        owner = stand_in_for(thing.__self__)
        return None if owner is None else getattr(owner, thing.__name__)
    return _Normal(thing) if type(thing).__name__ == "norm_gen" else None
