"""What is one instruction or one library call, and the constants of each precision."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..ir import F32, F64, I32, I64, Type
from ..values import Value, apply, constant, mad


class Format(NamedTuple):
    integer: Type
    fraction_bits: int
    bias: int
    ln2: tuple[float, float]  # the first part has enough zero bits to be multiplied exactly by any exponent
    half_pi: tuple[float, float, float]
    largest_angle: float  # beyond it, three parts of π/2 are too few
    exp_terms: int
    log_terms: int
    sine_terms: int


FORMATS = {
    F32: Format(
        I32, 23, 127, (0.693145751953125, 1.4286068203094173e-06),
        (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15), 1e5, 7, 5, 4,
    ),
    F64: Format(
        I64, 52, 1023, (0.6931471803691238, 1.9082149292705877e-10),
        (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33), 1e12, 13, 11, 8,
    ),
}  # fmt: skip


def call(name: str, *args: Value) -> Value:
    """The C library's function of that name."""
    return apply("call", args[0].type, *args, attr=name)


def _instruction(op: str) -> Callable[[Value], Value]:
    return lambda x: apply(op, x.type, x)


sqrt = _instruction("sqrt")
floor = _instruction("floor")
rint = _instruction("rint")
# In float32 a GPU gives these two to 2 ulp, and reads denormals as zero.
reciprocal = _instruction("reciprocal")
rsqrt = _instruction("rsqrt")


def copysign(magnitude: Value, sign: Value) -> Value:
    return apply("copysign", magnitude.type, magnitude, sign)


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = mad(result, x, coefficient)
    return result
