"""One lane's numbers, and arithmetic on them.

A product that feeds a sum becomes one fused `mad` here, and the compilers are forbidden to fuse anything else, so two
copies of an expression always round alike.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from .builder import current
from .ir import BOOL, F64, I32, I64, KernelError, Node, Type

Operand: TypeAlias = "Value | float"

_COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne"})
_size = operator.attrgetter("itemsize")
_FOLDED = {op: getattr(operator, op) for op in ("add", "sub", "mul", *_COMPARISONS)}


def _operators(op: str) -> tuple[Callable[[Value, Operand], Value], ...]:
    """The operator and its reflection."""
    return (lambda a, b: binary(op, a, b)), (lambda a, b: binary(op, b, a))


class Value:
    """A number in a kernel. `//` and `%` are C's, so they are meant for operands that are not negative."""

    __slots__ = ("node",)
    __array_ufunc__ = None

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def type(self) -> Type:
        return self.node.type

    def is_constant(self, number: float) -> bool:
        return self.node.op == "const" and bool(self.node.attr == number)

    def to(self, type: Type) -> Value:
        """Convert. A float that the integer type cannot hold gives an unspecified number."""
        if type == self.type:
            return self
        if self.node.op == "const":
            return constant(self.node.attr, type)
        return self != 0 if type == BOOL else apply("cast", type, self)

    def bits_as(self, type: Type) -> Value:
        if type.itemsize != self.type.itemsize:
            raise KernelError(f"cannot read the bits of {self.type} as {type}")
        return self if type == self.type else apply("bitcast", type, self)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("quotient")
    __mod__, __rmod__ = _operators("remainder")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lshift__, __rlshift__ = _operators("shl")
    __rshift__, __rrshift__ = _operators("shr")
    __lt__, __gt__ = _operators("lt")
    __le__, __ge__ = _operators("le")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return binary("eq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return binary("ne", self, other)

    def __neg__(self) -> Value:
        if self.type.kind != "f":
            return 0 - self
        if self.node.op == "const":
            return constant(-self.node.attr, self.type)
        return Value(self.node.args[0]) if self.node.op == "neg" else apply("neg", self.type, self)

    def __abs__(self) -> Value:
        return apply("abs", self.type, self) if self.type.kind == "f" else select(self < 0, -self, self)

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise KernelError("a traced value has no truth while tracing; use when() or select()")


def constant(number: float, type: Type) -> Value:
    if type.kind == "f":
        number = float(number) if type == F64 else ctypes.c_float(number).value  # which overflows without a warning
    elif type.kind == "b":
        number = bool(number)
    elif number != int(number):
        raise KernelError(f"{number} is not an integer")
    else:
        count = 256**type.itemsize
        least = -count // 2 if type.kind == "i" else 0
        number = (int(number) - least) % count + least
    return Value(current().pure("const", type, (), number))


def as_value(operand: Operand, type: Type) -> Value:
    """`operand` with the given type: a Python number takes it, an integer may widen to it, the rest must have it."""
    if not isinstance(operand, Value):
        return constant(operand, type)
    if operand.node.type == type:
        return operand
    if (operand.type, type) != (I32, I64):
        raise KernelError(f"expected {type} but got {operand.type}; convert with .to()")
    return operand.to(type)


def _alike(*operands: Operand) -> list[Value]:
    types = [operand.node.type for operand in operands if isinstance(operand, Value)]
    if not types:
        raise KernelError("at least one operand must be a traced value; use constant()")
    type = max(types, key=_size)
    return [as_value(operand, type) for operand in operands]


def apply(op: str, type: Type, *args: Value, attr: Any = None) -> Value:
    return Value(current().pure(op, type, tuple([arg.node for arg in args]), attr))


def binary(op: str, left: Operand, right: Operand) -> Value:
    a, b = _alike(left, right)
    is_float = a.type.kind == "f"
    if (op == "div" and not is_float) or (op in ("quotient", "remainder", "and", "or", "xor") and is_float):
        raise KernelError(f"{op} is not defined for {a.type}")
    type = BOOL if op in _COMPARISONS else a.type
    if a.node.op == "const" == b.node.op and op in _FOLDED:
        return constant(_FOLDED[op](a.node.attr, b.node.attr), type)
    if a.node.op == "const" and op in _COMMUTATIVE:
        a, b = b, a
    if b.node.op == "const" and (simple := _identity(op, a, b)) is not None:
        return simple
    if is_float and op in ("add", "sub"):
        if b.node.op == "mul":
            x, y = map(Value, b.node.args)
            return mad(x if op == "add" else -x, y, a)
        if a.node.op == "mul":
            x, y = map(Value, a.node.args)
            return mad(x, y, b if op == "add" else -b)
    return apply(op, type, a, b)


def _identity(op: str, a: Value, b: Value) -> Value | None:
    number = b.node.attr
    if number == 1 and op in ("mul", "div", "quotient"):
        return a
    if a.type.kind == "f":
        return -a if number == -1 and op == "mul" else None
    if number == 0 and op in ("add", "sub", "or", "xor", "shl", "shr"):
        return a
    if (number == 0 and op in ("mul", "and")) or (number == 1 and op == "remainder"):
        return constant(0, a.type)
    if number is True and op in ("and", "or"):
        return a if op == "and" else b
    return None


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = _alike(if_true, if_false)
    if condition.node.op == "const":
        return a if condition.node.attr else b
    return a if a.node is b.node else apply("select", a.type, as_value(condition, BOOL), a, b)


def mad(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c, fused where the hardware can."""
    x, y, z = _alike(a, b, c)
    return apply("mad", x.type, x, y, z)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c with one rounding, whatever that costs."""
    x, y, z = _alike(a, b, c)
    return apply("fma", x.type, x, y, z)


def no_fuse(value: Value) -> Value:
    """`value`, kept from being fused into the sum that follows."""
    return apply("copy", value.type, value)


def pin(value: Value) -> Value:
    """A 32-bit `value` that CUDA's compiler has at this place: what uses it comes no earlier, what makes it no later.

    The compiler would otherwise hoist every address out of a long loop, and spill them.
    """
    return value if current().target.is_cpu else Value(current().emit("here", value.type, (value.node,)))


def minimum(a: Operand, b: Operand) -> Value:
    """The smaller of two, or `a` if either is NaN."""
    x, y = _alike(a, b)
    return select(y < x, y, x)


def maximum(a: Operand, b: Operand) -> Value:
    """The larger of two, or `a` if either is NaN."""
    x, y = _alike(a, b)
    return select(y > x, y, x)


def is_nan(value: Value) -> Value:
    return binary("ne", value, value)


def is_finite(value: Value) -> Value:
    return abs(value) < float("inf")


def multiply_high(a: Operand, b: Operand) -> Value:
    """The upper half of the product of two unsigned 32-bit or 64-bit integers."""
    return binary("mulhi", a, b)


def popcount(value: Value) -> Value:
    """The number of set bits in an unsigned 32-bit or 64-bit integer."""
    return apply("popcount", value.type, value)


def scalar(name: str, type: Type) -> Value:
    """The number that a launch passes as `name`."""
    return apply("scalar", type, attr=name)


def lane() -> Value:
    """This lane's place in its group."""
    return apply("lane", I32) if current().lanes > 1 else constant(0, I32)


def group() -> Value:
    """This group's place in the launch."""
    return apply("group", I32)


def groups() -> Value:
    return apply("groups", I32)
