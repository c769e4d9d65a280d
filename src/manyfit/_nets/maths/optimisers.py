"""How a gradient changes one weight. A `cell` is the weight, followed by what the optimiser remembers of it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import F32, I64, Operand, Type, Value, mad, maths, select

# PyTorch's defaults.
DEFAULT_RATES = {"sgd": 1e-3, "adam": 1e-3, "rprop": 1e-2}
_BETAS, _EPSILON = (0.9, 0.999), 1e-8
_SHRINK, _GROW, _STEP_LIMITS = 0.5, 1.2, (1e-6, 50.0)

# What each remembers. All start from zero.
MOMENTS = {"sgd": ("velocity",), "adam": ("mean", "mean_square"), "rprop": ("last_gradient", "step_size")}

# From a cell and its gradient, given as two factors, to the new cell.
Update = Callable[[Sequence[Value], Value, Operand], list[Value]]


def _root(square: Value) -> Value:
    """A GPU's exact float32 root takes ten instructions. What is added here is far below the square of Adam's ε."""
    if square.type != F32 or lang.target().is_cpu:
        return maths.sqrt(square)
    return lang.no_fuse(square * maths.rsqrt(square + 1e-36))


class Rule(NamedTuple):
    name: str
    decays: bool


class Optimiser:
    """The rule with the rates of net number `net`."""

    def __init__(self, rule: Rule, type: Type, net: Value) -> None:
        self._rule = rule
        self._type = type
        self._rate, self._momentum, self._decay = (lang.buffer("rates", type)[net * 3 + k] for k in range(3))
        self._earlier_steps = lang.buffer("earlier_steps", I64)[net]

    def step(self, epoch: Value, step: Value) -> Update:
        """The update for this step of this epoch of the present fit."""
        if self._rule.name != "adam":
            return self._sgd if self._rule.name == "sgd" else self._rprop
        done = self._earlier_steps + epoch.to(I64) * lang.scalar("steps", lang.I32) + step
        first, second = (-maths.expm1((done + 1).to(self._type) * math.log(beta)) for beta in _BETAS)
        rate, unbias = self._rate * maths.reciprocal(first), maths.rsqrt(second)

        def adam(cell: Sequence[Value], delta: Value, signal: Operand) -> list[Value]:
            weight, mean, square = cell
            gradient = lang.no_fuse(delta * signal)
            if self._rule.decays:
                gradient = mad(self._decay, weight, gradient)
            mean = mad(gradient - mean, 1 - _BETAS[0], mean)
            square = mad(gradient * (1 - _BETAS[1]), gradient, square * _BETAS[1])
            return [mad(-rate * mean, maths.reciprocal(mad(_root(square), unbias, _EPSILON)), weight), mean, square]

        return adam

    def _sgd(self, cell: Sequence[Value], delta: Value, signal: Operand) -> list[Value]:
        weight, velocity = cell
        velocity = lang.no_fuse(velocity * self._momentum)
        if self._rule.decays:
            velocity = mad(-self._rate * self._decay, weight, velocity)
        velocity = velocity + (-self._rate * delta) * signal
        return [weight + velocity, velocity]

    def _rprop(self, cell: Sequence[Value], delta: Value, signal: Operand) -> list[Value]:
        weight, last, size = cell
        gradient = delta * signal
        # The sign alone is multiplied, since the product of two small gradients would round to zero.
        agreement = select(last > 0, gradient, select(last < 0, -gradient, 0))
        size = select(size == 0, self._rate, size)
        size = select(agreement > 0, size * _GROW, select(agreement < 0, size * _SHRINK, size))
        size = lang.minimum(lang.maximum(size, _STEP_LIMITS[0]), _STEP_LIMITS[1])
        gradient = select(agreement < 0, 0, gradient)
        return [weight - select(gradient > 0, size, select(gradient < 0, -size, gradient)), gradient, size]
