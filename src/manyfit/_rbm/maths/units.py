"""What one binary unit does with its input."""

from ... import _lang as lang
from ..._lang import Value, maths


def probability(total: Value, unit: Value, units: int) -> Value:
    """That `unit` is on. Past a layer's own `units` comes the constant one, and then padding that is never on."""
    sigmoid = maths.reciprocal(1 + maths.exp(-total))
    return lang.select(unit < units, sigmoid, (unit == units).to(total.type))


def softplus(total: Value) -> Value:
    """log(1 + eˣ): what summing a unit out adds to a log-probability."""
    return lang.maximum(total, 0) + maths.log(1 + maths.exp(-abs(total)))
