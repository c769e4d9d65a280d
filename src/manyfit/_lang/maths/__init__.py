"""Elementary functions, named as in NumPy.

GPUs call their vendor's library. For the CPU they are written out in this package, so that they run in vectors;
tests/lang/test_maths.py states the error of each.
"""

from collections.abc import Callable

from ..builder import current
from ..values import Value, apply, no_fuse
from . import angles, error_functions, exponentials
from .basic import call, copysign, floor, horner, reciprocal, rint, rsqrt, sqrt

__all__ = ["call", "copysign", "floor", "horner", "reciprocal", "rint", "rsqrt", "sqrt"]


def _function(c_name: str, written_out: Callable[..., Value]) -> Callable[..., Value]:
    def function(*args: Value) -> Value:
        builder = current()
        if not builder.target.is_cpu:
            return call(c_name, *args)
        if builder.calls_routines:
            return apply("routine", args[0].type, *args, attr=written_out)
        with builder.writing_out():  # nothing is fused across its ends, so that it rounds as the routine does
            return _unfused(written_out(*map(_unfused, args)))

    return function


def _unfused(value: Value) -> Value:
    return no_fuse(value) if value.node.op == "mul" else value


# Results below twice the smallest normal number may be zero. A GPU's float32 is off by up to 2 + 1.2·|x| ulp.
exp = _function("exp", exponentials.exp)

expm1 = _function("expm1", exponentials.expm1)
log = _function("log", exponentials.log)
log1p = _function("log1p", exponentials.log1p)
power = _function("pow", exponentials.power)
cbrt = _function("cbrt", exponentials.cbrt)
sinh = _function("sinh", exponentials.sinh)
cosh = _function("cosh", exponentials.cosh)
tanh = _function("tanh", exponentials.tanh)
arcsinh = _function("asinh", exponentials.arcsinh)
arccosh = _function("acosh", exponentials.arccosh)
arctanh = _function("atanh", exponentials.arctanh)
sin = _function("sin", angles.sin)
cos = _function("cos", angles.cos)
tan = _function("tan", angles.tan)
arcsin = _function("asin", angles.arcsin)
arccos = _function("acos", angles.arccos)
arctan = _function("atan", angles.arctan)
arctan2 = _function("atan2", angles.arctan2)
hypot = _function("hypot", angles.hypot)
fmod = _function("fmod", angles.fmod)
erf = _function("erf", error_functions.erf)
erfc = _function("erfc", error_functions.erfc)
