"""The mathematics of one unit: its output, its slope, and at the last layer its share of the loss.

A unit's `delta` is the derivative of one row's loss with respect to its sum, before the clamp and the gain. It is
minus the error term of the textbooks.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from ... import _lang as lang
from ..._expr.derivative import Differentiated
from ..._lang import F32, I32, Operand, Value, Var, maths, select
from .architecture import Activation, Architecture, Layer

Unit = TypeVar("Unit")
Loop = Callable[[], Iterable[Unit]]
PerUnit = Callable[[Unit], Value]

_POWER_OF_TWO = (1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151265, 0.00132647271)  # minimax on ±½, to 1e-7


def _one_plus_exp(z: Value) -> Value:
    """1 + eᶻ. In float32 the CPU takes the GPU's short cut through 2ᵗ, at half the cost of `maths.exp`."""
    if z.type != F32 or not lang.target().is_cpu:
        return maths.exp(z) + 1
    t = lang.minimum(lang.maximum(z * math.log2(math.e), -127), 128)  # as exponents, these make zero and infinity
    shifter = 1.5 * 2**23 + 127  # adding it leaves the biased exponent in the lowest bits
    shifted = t + shifter
    fraction, power = t - (shifted - shifter), lang.constant(_POWER_OF_TWO[-1], F32)
    for coefficient in reversed(_POWER_OF_TWO[:-1]):
        power = lang.mad(power, fraction, coefficient)
    return lang.mad(power, (shifted.bits_as(I32) << 23).bits_as(F32), 1)


def _sigmoid(z: Value) -> tuple[Value, Value]:
    output = maths.reciprocal(_one_plus_exp(-z))
    return output, output * (1 - output)


def _bipolar(z: Value) -> tuple[Value, Value]:
    half, slope = _sigmoid(z)
    return half * 2 - 1, slope * 2


def _tanh(z: Value) -> tuple[Value, Value]:
    output = maths.tanh(z)
    return output, 1 - output * output


def _relu(z: Value) -> tuple[Value, Value]:
    return lang.maximum(z, 0), select(z > 0, lang.constant(1, z.type), 0)


def _softsign(z: Value) -> tuple[Value, Value]:
    z = lang.minimum(lang.maximum(z, -(2.0**60)), 2.0**60)  # beyond, the output is ±1 and the reciprocal may be zero
    inverse = maths.reciprocal(abs(z) + 1)
    return z * inverse, inverse * inverse


# Each gives the function's value and its derivative.
SQUASHERS = {"sigmoid": _sigmoid, "bipolar": _bipolar, "tanh": _tanh, "relu": _relu, "softsign": _softsign}


def _softplus_excess(z: Value) -> Value:
    """log(1 + eᶻ) - max(z, 0). The second term puts back what the sum rounded off."""
    small = maths.exp(-abs(z))
    total = lang.no_fuse(small) + 1
    return maths.log(total) + (small - (total - 1)) * maths.reciprocal(total)


class Response(NamedTuple):
    sum: Value  # after the clamp
    output: Value
    slope: Value  # of the output, with respect to the sum before the clamp


class Scored(NamedTuple):
    sum: Value
    output: Value
    loss: Value
    delta: Value


class Sharing(NamedTuple):
    """A team whose lanes each score some of one row's output units."""

    team: lang.Team
    exists: Callable[[Any], Value]  # whether a unit is more than padding


class Neurons:
    """The units of the population's net number `net`. What a kernel leaves unused costs nothing.

    The quick tanh of float32 is a scaled sigmoid: a third of the work, and right to 3e-7 but not relatively so near 0.
    """

    def __init__(self, architecture: Architecture, net: Value, *, has_quick_tanh: bool = False) -> None:
        self._architecture = architecture
        self._has_quick_tanh = has_quick_tanh and architecture.type == F32
        self._type = type = architecture.type
        self._gain = lang.buffer("gains", type)[net]
        self._clamp = lang.scalar("clamp", type)
        count = len(architecture.sizes)
        self._widths = [lang.buffer("widths", I32)[net * count + k] for k in range(1, count)]

    def hidden(self, layer: Layer, unit: Operand, total: Value, *, may_be_padding: bool) -> Response:
        response = self._respond(self._architecture.hidden, total)
        if self._architecture.is_ragged:
            is_real = self._widths[layer.number] > unit
        elif may_be_padding:
            is_real = lang.constant(layer.outputs, I32) > unit
        else:
            return response
        return Response(*(select(is_real, value, 0) for value in response))

    def outputs(
        self, loss: str, units: Loop[Unit], total: PerUnit[Unit], target: PerUnit[Unit], sharing: Sharing | None = None
    ) -> Iterator[tuple[Unit, Scored]]:
        """Score output units of one row, over which `units()` loops. A softmax needs all, in one lane or `sharing`."""
        if self._architecture.output.name == "softmax":
            yield from self._softmax(loss, units, total, target, sharing)
            return
        for unit in units():
            raw, wanted = total(unit), target(unit)
            clamped, output, slope = self._respond(self._architecture.output, raw)
            error = lang.no_fuse(output) - wanted
            if loss == "cross_entropy":
                z = lang.no_fuse(clamped * self._gain)
                cost = (lang.maximum(z, 0) - wanted * z) + _softplus_excess(z)
                yield unit, Scored(clamped, output, cost, self._through_clamp(raw, error * self._gain))
            else:
                yield unit, Scored(clamped, output, error * error * 0.5, error * slope)

    def _softmax(
        self, loss: str, units: Loop[Unit], total: PerUnit[Unit], target: PerUnit[Unit], sharing: Sharing | None
    ) -> Iterator[tuple[Unit, Scored]]:
        def over_units(term: PerUnit[Unit], combine: Callable[[Value, Value], Value], start: float) -> Value:
            result = Var(start, self._type)
            for unit in units():
                result.value = combine(
                    result.value, select(sharing.exists(unit), term(unit), start) if sharing else term(unit)
                )
            return sharing.team.reduce_each([result.value], combine)[0] if sharing else result.value

        largest = over_units(lambda unit: self._clamped(total(unit)), lang.maximum, -math.inf)
        partition = over_units(lambda unit: maths.exp(self._clamped(total(unit)) - largest), operator.add, 0)
        inverse, log_partition = maths.reciprocal(partition), maths.log(partition)

        def probability(unit: Unit) -> Value:
            return lang.no_fuse(maths.exp(self._clamped(total(unit)) - largest) * inverse)

        def coupling(unit: Unit) -> Value:
            return target(unit) if loss == "cross_entropy" else (probability(unit) - target(unit)) * probability(unit)

        shared = over_units(coupling, operator.add, 0)  # through which every output depends on every sum
        for unit in units():
            raw, wanted, output = total(unit), target(unit), probability(unit)
            clamped, error = self._clamped(raw), output - wanted
            if loss == "cross_entropy":
                cost, delta = wanted * (log_partition - (clamped - largest)), output * shared - wanted
            else:
                cost, delta = error * error * 0.5, output * (error - shared)
            yield unit, Scored(clamped, output, cost, self._through_clamp(raw, delta))

    def _respond(self, activation: Activation, total: Value) -> Response:
        clamped = self._clamped(total)
        if activation.name == "linear":
            return Response(clamped, clamped, self._through_clamp(total, lang.constant(1, self._type)))
        is_quick = self._has_quick_tanh and activation.name == "tanh"
        name, gain = ("bipolar", self._gain * 2) if is_quick else (activation.name, self._gain)
        z = clamped * gain
        output, slope = self._traced(activation, z) if activation.expression else SQUASHERS[name](z)
        return Response(clamped, output, self._through_clamp(total, slope * gain))

    def _traced(self, activation: Activation, z: Value) -> tuple[Value, Value]:
        places = [step[1] for step in activation.expression if step[0] == "number"]
        numbers = {k: lang.buffer("numbers", self._type)[activation.first_number + k] for k in places}
        function = Differentiated(activation.expression, self._type, {0: z}, numbers)
        output, (part,) = function.at({})
        return output, function.factors[0] * part

    def _clamped(self, total: Value) -> Value:
        return lang.minimum(lang.maximum(total, -self._clamp), self._clamp) if self._architecture.is_clamped else total

    def _through_clamp(self, total: Value, slope: Value) -> Value:
        return select(abs(total) > self._clamp, 0, slope) if self._architecture.is_clamped else slope
