"""The kernel language: plain Python functions, traced into a typed IR that every back end can run.

A kernel describes one lane. Lanes form groups (a SIMD vector, a CUDA block, an OpenCL work-group), and a group holds
one or more teams. docs/architecture.md has a worked example.
"""

from . import maths
from .control import Var, count, loop, when
from .ir import BOOL, F32, F64, I8, I32, I64, U8, U16, U32, U64, Kernel, KernelError, Target, Type
from .memory import Array, buffer, on_chip, private
from .team import Team, any_lane, barrier, launch_barrier, uniform
from .tracing import flush_denormals, limit_registers, target, trace
from .values import (
    Operand,
    Value,
    constant,
    fma,
    group,
    groups,
    here,
    is_finite,
    is_nan,
    lane,
    mad,
    maximum,
    minimum,
    multiply_high,
    popcount,
    rounded,
    scalar,
    select,
)

__all__ = [
    "BOOL", "F32", "F64", "I8", "I32", "I64", "U8", "U16", "U32", "U64",
    "Array", "Kernel", "KernelError", "Operand", "Target", "Team", "Type", "Value", "Var",
    "any_lane", "barrier", "buffer", "constant", "count", "flush_denormals", "fma", "group", "groups", "here",
    "is_finite", "is_nan", "lane", "launch_barrier", "limit_registers", "loop", "mad", "maths", "maximum", "minimum",
    "multiply_high", "on_chip", "popcount", "private", "rounded", "scalar", "select", "target",
    "trace", "uniform", "when",
]  # fmt: skip
