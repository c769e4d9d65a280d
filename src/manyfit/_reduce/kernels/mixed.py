"""A traced function of arrays whose types are not the one that it is computed in.

Widening a float32 -999.9 makes it another number than Python's -999.9, and a float64 cannot tell neighbouring int64
apart. So each step has a second value, the one in its own type: floats rounded as NumPy rounds them, and integers
exact. Comparisons are decided by that. What no comparison needs is pruned from the kernel.
"""

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from ... import _lang as lang
from ..._arrays import BFLOAT16
from ..._arrays.access import decode
from ..._expr.graph import LEAVES, Expression, Step
from ..._expr.in_kernel import operate
from ..._expr.operations import RELATIONS, STEPS
from ..._lang import F32, F64, I32, I64, U16, U32, U64, Type, Value, select
from ..maths import integers
from ..maths.integers import Integer

_LIMBS = range(0, 64, 16)  # an integer is passed in pieces that any float holds


class Precision(IntEnum):
    """In the order of NumPy's promotion. An integer counts as the float that holds it."""

    WEAK = 0  # a Python number, which takes the type of what it meets
    BYTE = 1
    HALF = 2
    BFLOAT = 3
    SINGLE = 4
    DOUBLE = 5


class OwnType(NamedTuple):
    precision: Precision
    is_integer: bool
    is_long: bool = False  # an integer that the function's type may not hold
    converts: bool = False  # see `Conversion`


class Conversion(float):
    """The factor one, by which `astype` leaves a step. The product takes this type."""

    dtype: np.dtype

    def __new__(cls, dtype: np.dtype) -> Self:
        one = super().__new__(cls, 1)
        one.dtype = dtype
        return one


class Mixture(NamedTuple):
    """What a kernel must know of a function's leaves, other than their values."""

    operands: tuple[OwnType, ...]
    numbers: tuple[OwnType, ...]  # in the order of the steps
    widest: Type  # float64 only if the call needs it anyway


def _own_type(dtype: np.dtype, type: Type) -> OwnType:
    if dtype == BFLOAT16:
        return OwnType(Precision.BFLOAT, False)
    if dtype.kind == "f":
        return OwnType({2: Precision.HALF, 4: Precision.SINGLE}.get(dtype.itemsize, Precision.DOUBLE), False)
    precision = {1: Precision.BYTE, 2: Precision.SINGLE}.get(dtype.itemsize, Precision.DOUBLE)
    return OwnType(precision, True, dtype.itemsize >= type.itemsize)


def _number_type(number: Any, type: Type) -> OwnType:
    if isinstance(number, Conversion):
        return _own_type(number.dtype, type)._replace(converts=True)
    is_integer = isinstance(number, int | np.integer | np.bool_)
    precision = _own_type(number.dtype, type).precision if isinstance(number, np.generic) else Precision.WEAK
    return OwnType(precision, is_integer, is_integer and abs(int(number)) > 2 ** (np.finfo(type).nmant + 1))


def _captured(expression: Expression, numbers: Mapping[int, Any]) -> list[Any]:
    return [numbers[step[1]] for step in expression if step[0] == "number"]


def mixture_of(
    expression: Expression, dtypes: Sequence[np.dtype], numbers: Mapping[int, Any], type: Type
) -> Mixture | None:
    """None if computing in `type` decides every comparison rightly. `numbers` are as the function gave them."""
    if all(dtype == type for dtype in dtypes) and Conversion not in map(builtins.type, numbers.values()):
        return None
    operands = tuple(_own_type(dtype, type) for dtype in dtypes)
    captured = tuple(_number_type(number, type) for number in _captured(expression, numbers))
    floats = {own.precision for own in operands if not own.is_integer}
    precision = _own_type(type, type).precision
    is_lost = any(own.is_long or (own.converts and own.precision < precision) for own in operands + captured)
    if floats <= {precision} and not is_lost:
        return None
    return Mixture(operands, captured, F64 if Precision.DOUBLE in floats else type)


def own_forms(expression: Expression, numbers: Mapping[int, Any]) -> list[float]:
    """What precedes the numbers in a mixture's buffer: each one's nearest float16, and its lowest 64 bits."""
    forms = []
    for number in _captured(expression, numbers):
        whole = int(number) if isinstance(number, int | np.integer | np.bool_) else 0
        forms += [float(np.float16(float(number))), *((whole >> shift) & 0xFFFF for shift in _LIMBS)]
    return forms


def to_half(value: Value) -> Value:
    """The bits of the float16 nearest a float32, ties to even."""
    size = abs(value).bits_as(U32)
    tiny = (size.bits_as(F32) + 0.5).bits_as(U32) - (126 << 23)  # the sum's last place is float16's smallest number
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    huge = select(lang.is_nan(value), lang.constant(0x7E00, U32), 0x7C00)
    magnitude = select(size < 113 << 23, tiny, select(size < 143 << 23, normal, huge))
    return (magnitude | ((value.bits_as(U32) >> 16) & 0x8000)).to(U16)


def _rounded(value: Value, precision: Precision) -> Value:
    if precision not in (Precision.HALF, Precision.BFLOAT, Precision.SINGLE):
        return lang.no_fuse(value)
    single = lang.no_fuse(value.to(F32))
    if precision == Precision.HALF:
        single = decode(to_half(single), np.dtype(np.float16))
    elif precision == Precision.BFLOAT:
        bits = single.bits_as(U32)
        nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
        single = select(lang.is_nan(single), single, nearest.bits_as(F32))
    return single.to(value.type)


class _Term(NamedTuple):
    """One step's result."""

    value: Value  # in the function's type
    own: Value  # in its own type, and stored in the widest
    type: OwnType
    has_number: bool  # one of the user's went into it
    wrapped: Value | None = None  # of an integer; see `integers`
    half: Value | None = None  # of a number, since rounding it by way of float32 can give the other neighbour

    @property
    def integer(self) -> Integer:
        assert self.wrapped is not None
        return Integer(self.own, self.wrapped)

    def own_as(self, precision: Precision) -> Value:
        if self.type.precision != Precision.WEAK:
            return self.own
        return self.half if precision == Precision.HALF and self.half is not None else _rounded(self.own, precision)


def _promoted(terms: Sequence[_Term], *, keeps_integers: bool) -> OwnType:
    types = [term.type for term in terms]
    precision = max(own.precision for own in types)
    if keeps_integers and all(own.is_integer for own in types):
        return OwnType(precision, True, any(own.is_long for own in types))
    if precision and all(own.is_integer or not own.precision for own in types):
        precision = Precision.DOUBLE
    elif precision == Precision.BFLOAT and any(own.precision == Precision.HALF for own in types):
        precision = Precision.SINGLE
    return OwnType(precision, False)


@dataclass(frozen=True)
class _Shifted:
    """The numbers of a buffer, after their `own_forms`."""

    buffer: Any
    start: int

    def __getitem__(self, place: Value | int) -> Value:
        return self.buffer[place + self.start]


class Evaluation:
    def __init__(self, expression: Expression, type: Type, mixture: Mixture, operands: list[Value], arguments: int):
        self._steps, self._type, self._widest = expression, type, mixture.widest
        self._buffer = lang.buffer("numbers", mixture.widest)
        self._numbers = _Shifted(self._buffer, len(mixture.numbers) * (1 + len(_LIMBS)))
        # The comparisons of np.maximum and its like, which only choose between the two values compared.
        self._choices = {s[1] for s in expression if s[0] == "where" and set(expression[s[1]][1:]) == set(s[2:])}
        self._terms: list[_Term] = []
        numbers = enumerate(mixture.numbers)
        for step in expression:
            if step[0] == "number":
                term = self._number(step[1], *next(numbers))
            elif step[0] == "const":
                term = self._constant(step[1])
            elif step[0] in LEAVES:
                k = step[1] + arguments * (step[0] == "array")
                term = self._leaf(operands[k], mixture.operands[k])
            else:
                term = (self._comparison if step[0] in RELATIONS else self._operation)(step)
            self._terms.append(term)
        self.value = self._terms[-1].value

    def _leaf(self, value: Value, own: OwnType) -> _Term:
        wrapped = value.to(I64).bits_as(U64) if own.is_integer else None
        return _Term(value.to(self._type), value.to(self._widest), own, False, wrapped)

    def _constant(self, number: float) -> _Term:
        is_integer = number.is_integer() and abs(number) < 2**24
        return self._leaf(lang.constant(number, self._widest), OwnType(Precision.WEAK, is_integer))

    def _number(self, place: int, count: int, own: OwnType) -> _Term:
        number = self._numbers[place]
        half, *limbs = (self._buffer[count * (1 + len(_LIMBS)) + k] for k in range(1 + len(_LIMBS)))
        wrapped = lang.constant(0, U64)
        for limb, shift in zip(limbs, _LIMBS, strict=True):
            wrapped |= limb.to(I32).to(U64) << shift
        return _Term(number.to(self._type), number, own, True, wrapped if own.is_integer else None, half)

    def _comparison(self, step: Step) -> _Term:
        relation, (a, b) = RELATIONS[step[0]], (self._terms[k] for k in step[1:])
        common = _promoted([a, b], keeps_integers=True)
        if common.is_long:
            own = decided = integers.compare(relation, a.integer, b.integer)
        else:
            precision = Precision.DOUBLE if common.is_integer else common.precision
            own = relation(a.own_as(precision), b.own_as(precision))
            is_narrow = not common.is_integer and (a.has_number or b.has_number) and self._is_users(step)
            decided = own if is_narrow else relation(a.value, b.value)
        truth = self._leaf(own, OwnType(Precision.BYTE, True))
        return truth._replace(value=select(decided, lang.constant(1, self._type), 0))

    def _is_users(self, step: Step) -> bool:
        """Not a comparison by which maximum, isnan, isfinite or % works. Those must fit the values that are used."""
        if len(self._terms) in self._choices or step[1] == step[2]:
            return False
        operands = [self._steps[k] for k in step[1:]]
        constants = [each[1] for each in operands if each[0] == "const"]
        return not constants or not (any(constants) or any(each[0] == "fmod" for each in operands))

    def _operation(self, step: Step) -> _Term:
        name, terms = step[0], [self._terms[k] for k in step[1:]]
        has_number = any(term.has_number for term in terms)
        value = operate(name, [term.value for term in terms], self._numbers)
        if name == "where":
            return self._selection(value, *terms)._replace(has_number=has_number)
        if (to := terms[-1].type).converts:
            value, own_value = (_rounded(each, to.precision) for each in terms[0][:2])
            return _Term(value, own_value, OwnType(to.precision, False), terms[0].has_number)
        exact = integers.OPERATIONS.get(name)
        if name == "rint" and (quotient := self._steps[step[1]])[0] == "divide":
            parts = [self._terms[k] for k in quotient[1:]]
            if all(part.type.is_integer for part in parts):
                exact, terms = integers.nearest_quotient, parts
        own = _promoted(terms, keeps_integers=exact is not None)
        if exact is not None and own.is_integer:
            real, wrapped = exact(*(term.integer for term in terms))
            if own.is_long:
                return _Term(real.to(self._type), real, own, has_number, wrapped)
            return _Term(value, value.to(self._widest), own, has_number, wrapped)
        if STEPS[name].reads_numbers:
            return _Term(value, value.to(self._widest), OwnType(Precision.DOUBLE, False), has_number)
        result = operate(name, [term.own_as(own.precision) for term in terms], self._numbers)
        return _Term(value, _rounded(result, own.precision), own, has_number)

    def _selection(self, value: Value, condition: _Term, a: _Term, b: _Term) -> _Term:
        own = _promoted([a, b], keeps_integers=True)
        if not own.precision and a.has_number and b.has_number:  # np.where makes an array of two Python numbers
            own = own._replace(precision=Precision.DOUBLE)
        if own.is_integer:
            real, wrapped = integers.where(condition.own != 0, a.integer, b.integer)
            return _Term(value, real, own, False, wrapped)
        return _Term(value, select(condition.own != 0, a.own_as(own.precision), b.own_as(own.precision)), own, False)
