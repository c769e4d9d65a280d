"""The kernel language: plain Python functions, traced into a typed IR that every back end can run.

A kernel describes one lane. Lanes form groups (a SIMD vector, a CUDA block, an OpenCL work-group), and a group holds
one or more teams. docs/architecture.md has a worked example.
"""

from . import maths
from .builder import build, flush_denormals, limit_registers, target
from .control import Var, count, loop, when
from .ir import BOOL, F32, F64, I8, I32, I64, U8, U16, U32, U64, Kernel, KernelError, Target, Type
from .memory import Array, buffer, on_chip, private
from .team import Team, any_lane, barrier, launch_barrier, uniform
from .values import (
    Operand,
    Value,
    constant,
    fma,
    group,
    groups,
    is_finite,
    is_nan,
    lane,
    mad,
    maximum,
    minimum,
    multiply_high,
    no_fuse,
    pin,
    popcount,
    scalar,
    select,
)

__all__ = [
    "BOOL", "F32", "F64", "I8", "I32", "I64", "U8", "U16", "U32", "U64", "Array", "Kernel", "KernelError", "Operand",
    "Target", "Team", "Type", "Value", "Var", "any_lane", "barrier", "buffer", "build", "constant", "count",
    "flush_denormals", "fma", "group", "groups", "is_finite", "is_nan", "lane", "launch_barrier", "limit_registers",
    "loop", "mad", "maths", "maximum", "minimum", "multiply_high", "no_fuse", "on_chip", "pin", "popcount", "private",
    "scalar", "select", "target", "uniform", "when",
]  # fmt: skip
