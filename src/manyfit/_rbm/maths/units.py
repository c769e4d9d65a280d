"""What one binary unit does with its input."""

import numpy as np

from ... import _lang as lang
from ..._lang import Value, maths

_SMALLEST_MEAN = 0.001


def first_visible_biases(means: np.ndarray) -> np.ndarray:
    """Those at which units without weights are on as often as in the data."""
    means = np.clip(means, _SMALLEST_MEAN, 1 - _SMALLEST_MEAN)
    return np.log(means / (1 - means))


def probability(total: Value, unit: Value, units: int) -> Value:
    """That `unit` is on. Past a layer's own `units` comes the constant one, and then padding that is never on."""
    sigmoid = maths.reciprocal(1 + maths.exp(-total))
    return lang.select(unit < units, sigmoid, (unit == units).to(total.type))


def softplus(total: Value) -> Value:
    """log(1 + eˣ): what summing a unit out adds to a log-probability."""
    return lang.maximum(total, 0) + maths.log(1 + maths.exp(-abs(total)))
