"""What a reduction remembers of the values it has seen.

A state is a short list of numbers. An accumulator gives the state of nothing, the state of a block of samples that a
lane has just loaded, and the state of two sets from those of each. Kernels merge states in any order they like.
"""

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ... import _lang as lang
from ..._lang import I32, I64, U32, U64, Type, Value, maths, select

State = list[Value]
T = TypeVar("T")


class Sample(NamedTuple):
    value: Value
    is_present: Value  # a constant wherever that is known while tracing, so that the tests on it vanish
    position: Value  # among the values of its slice; it grows through a block
    weight: Value | None = None


def pairwise(items: Sequence[T], combine: Callable[[T, T], T]) -> T:
    half = len(items) // 2
    return combine(pairwise(items[:half], combine), pairwise(items[half:], combine)) if half else items[0]


def _total(values: Sequence[Value]) -> Value:
    return pairwise(values, operator.add)


def _count(samples: Sequence[Sample]) -> Value:
    return _total([sample.is_present.to(I32) for sample in samples])


class Accumulator(ABC):
    @abstractmethod
    def empty(self) -> list[tuple[float, Type]]: ...

    @abstractmethod
    def of(self, samples: Sequence[Sample]) -> State: ...

    @abstractmethod
    def merge(self, a: State, b: State) -> State: ...


@dataclass(frozen=True)
class Sum(Accumulator):
    """Blocks are summed pairwise. Integers are summed as uint64, whose wrapping suits every narrower type too."""

    type: Type

    def empty(self) -> list[tuple[float, Type]]:
        return [(0, self.type)]

    def of(self, samples: Sequence[Sample]) -> State:
        given = samples[0].value.type
        within = I32 if given.itemsize <= 2 else self.type  # exact, and cheaper than widening each
        through = I64 if given.kind == "f" and within == U64 else within  # a negative float has no unsigned value
        values = [select(sample.is_present, sample.value.to(through).to(within), 0) for sample in samples]
        return [_total(values).to(self.type)]

    def merge(self, a: State, b: State) -> State:
        return [a[0] + b[0]]

    def total(self, state: State) -> Value:
        return state[0]

    def mean(self, state: State, count: Value) -> Value:
        return state[0] / count.to(self.type)


class Count(Sum):
    def of(self, samples: Sequence[Sample]) -> State:
        return [_count(samples).to(self.type)]


class CompensatedSum(Sum):
    """A rounded sum and what rounding took from it (Knuth's two-sum). The latter is NaN once the sum is not finite."""

    def empty(self) -> list[tuple[float, Type]]:
        return [(0, self.type), (-0.0, self.type)]  # adding -0.0 changes nothing, so compilers drop it

    def of(self, samples: Sequence[Sample]) -> State:
        return [*super().of(samples), lang.constant(-0.0, self.type)]

    def merge(self, a: State, b: State) -> State:
        total = a[0] + b[0]
        from_b = total - a[0]
        return [total, (a[1] + b[1]) + ((a[0] - (total - from_b)) + (b[0] - from_b))]

    def total(self, state: State) -> Value:
        return select(lang.is_finite(state[1]), state[0] + state[1], state[0])

    def mean(self, state: State, count: Value) -> Value:
        """The quotient, corrected by its remainder: neither the sum nor the count need fit the type."""
        divisor = count.to(self.type)
        rough = state[0] / divisor
        lost = (count.to(I64) - divisor.to(I64)).to(self.type)
        correction = (lang.fma(-rough, divisor, state[0]) + state[1] - rough * lost) / divisor
        return select(lang.is_finite(correction), rough + correction, rough)


@dataclass(frozen=True)
class Moments(Accumulator):
    """The count n, the mean as pivot + offset, and M = Σ(x - mean)².

    Two sets whose means differ by δ merge as M = Mₐ + M_b + δ²·nₐ·n_b/n (Chan, Golub and LeVeque). A mean of 1e6 in one
    float32 is only known to 0.03, which would spoil δ, so it is kept in two: a block's pivot is its first value.
    """

    type: Type
    counter: Type

    def empty(self) -> list[tuple[float, Type]]:
        return [(0, self.counter), (0, self.type), (0, self.type), (0, self.type)]

    def of(self, samples: Sequence[Sample]) -> State:
        count, values = _count(samples), [sample.value.to(self.type) for sample in samples]
        pivot = lang.constant(0, self.type)
        for sample, value in zip(reversed(samples), reversed(values), strict=True):
            pivot = select(sample.is_present, value, pivot)
        shifted = [select(sample.is_present, x - pivot, 0) for sample, x in zip(samples, values, strict=True)]
        is_full = count.is_constant(len(samples))
        offset = lang.no_fuse(_total(shifted) * (1 / len(samples) if is_full else self._inverse(count)))
        gaps = [select(sample.is_present, x - offset, 0) for sample, x in zip(samples, shifted, strict=True)]
        return [count.to(self.counter), pivot, offset, _total([gap * gap for gap in gaps])]

    def merge(self, a: State, b: State) -> State:
        count = a[0] + b[0]
        pivot, offset = select(a[0] == 0, b[1], a[1]), select(a[0] == 0, b[2], a[2])
        delta = select(b[0] == 0, 0, (b[1] - pivot) + (b[2] - offset))
        shift = delta * (b[0].to(self.type) * self._inverse(count))
        offset += shift
        mean = pivot + offset
        return [count, mean, offset - (mean - pivot), a[3] + (b[3] + shift * (delta * a[0].to(self.type)))]

    def squares(self, state: State) -> Value:
        return state[3]

    def _inverse(self, count: Value) -> Value:
        return maths.reciprocal(lang.maximum(count, 1).to(self.type))


class WeightedMoments(Moments):
    """With the sum of the weights for n, so `counter` is a float. A negative weight makes M NaN.

    The pivot is that of the heavier side: a value that hardly counts may lie far from the rest.
    """

    def of(self, samples: Sequence[Sample]) -> State:
        pairs = []
        for value, is_present, _, weight in samples:
            assert weight is not None
            pairs.append([select(is_present, each.to(self.type), 0) for each in (weight, value)])
        _, pivot = pairwise(pairs, lambda a, b: _either(b[0] > a[0], b, a))
        weights, shifted = [w for w, _ in pairs], [x - pivot for _, x in pairs]
        total = _total(weights)
        offset = lang.no_fuse(_total([w * x for w, x in zip(weights, shifted, strict=True)]) * self._inverse(total))
        squares = _total([w * (x - offset) * (x - offset) for w, x in zip(weights, shifted, strict=True)])
        return [total, pivot, offset, select(functools.reduce(lang.minimum, weights) < 0, math.nan, squares)]

    def merge(self, a: State, b: State) -> State:
        is_heavier = b[0] > a[0]
        return super().merge(_either(is_heavier, b, a), _either(is_heavier, a, b))

    def _inverse(self, count: Value) -> Value:
        return select(count > 0, 1 / count, 0)


@dataclass(frozen=True)
class PowerSums(Accumulator):
    """n, Σx and Σx² of integers of 8 or 16 bits, which are exact and far cheaper than `Moments`."""

    type: Type  # of the variance
    counter: Type

    def empty(self) -> list[tuple[float, Type]]:
        return [(0, self.counter), (0, I64), (0, U64)]

    def of(self, samples: Sequence[Sample]) -> State:
        values = [select(sample.is_present, sample.value.to(I32), 0) for sample in samples]
        within = U32 if samples[0].value.type.itemsize == 1 else U64
        squares = [(x.bits_as(U32) * x.bits_as(U32)).to(within) for x in values]
        return [_count(samples).to(self.counter), _total(values).to(I64), _total(squares).to(U64)]

    def merge(self, a: State, b: State) -> State:
        return [x + y for x, y in zip(a, b, strict=True)]

    def squares(self, state: State) -> Value:
        """Σ(x - mean)², by way of the sums about the integer m nearest the mean, so that little is left to cancel."""
        count, total = state[0].to(I64), state[1]
        inverse = 1 / lang.maximum(state[0], 1).to(self.type)
        m = maths.rint(total.to(self.type) * inverse).to(I32).to(I64)
        rest = total - m * count
        about_m = (state[2] - (m * (total + rest)).bits_as(U64)).bits_as(I64).to(self.type)
        return about_m - rest.to(self.type) * (rest.to(self.type) * inverse)


@dataclass(frozen=True)
class Extreme(Accumulator):
    """The largest or the smallest. A NaN beats everything, unless it stands for a missing value."""

    type: Type
    is_max: bool
    nan_is_missing: bool = False

    def empty(self) -> list[tuple[float, Type]]:
        if self.type.kind == "f":
            return [(math.nan if self.nan_is_missing else -math.inf if self.is_max else math.inf, self.type)]
        limits = np.iinfo(self.type)
        return [(limits.min if self.is_max else limits.max, self.type)]

    def of(self, samples: Sequence[Sample]) -> State:
        worst = self.empty()[0][0]
        return pairwise([[select(each.is_present, each.value.to(self.type), worst)] for each in samples], self.merge)

    def merge(self, a: State, b: State) -> State:
        is_better = b[0] > a[0] if self.is_max else b[0] < a[0]
        if self.type.kind == "f":
            is_better |= lang.is_nan(a[0] if self.nan_is_missing else b[0])
        return [select(is_better, b[0], a[0])]


@dataclass(frozen=True)
class Position(Accumulator):
    """The extreme and the lowest index at which it stands. Nothing stands at the highest index, so it loses ties."""

    type: Type
    is_max: bool
    counter: Type

    def empty(self) -> list[tuple[float, Type]]:
        return [*Extreme(self.type, self.is_max).empty(), (np.iinfo(self.counter).max, self.counter)]

    def of(self, samples: Sequence[Sample]) -> State:
        (worst, _), (nowhere, _) = self.empty()
        states = [
            [select(each.is_present, each.value.to(self.type), worst), select(each.is_present, each.position, nowhere)]
            for each in samples
        ]
        is_full = all(sample.is_present.is_constant(True) for sample in samples)
        return pairwise(states, self._merge_in_order if is_full else self.merge)

    def merge(self, a: State, b: State) -> State:
        return _either(self._beats(b[0], a[0]) | (~self._beats(a[0], b[0]) & (b[1] < a[1])), b, a)

    def _merge_in_order(self, a: State, b: State) -> State:
        return _either(self._beats(b[0], a[0]), b, a)

    def _beats(self, x: Value, y: Value) -> Value:
        is_no_better = x <= y if self.is_max else x >= y
        return ~(is_no_better | lang.is_nan(y) if self.type.kind == "f" else is_no_better)


def _either(condition: Value, if_true: State, if_false: State) -> State:
    return [select(condition, a, b) for a, b in zip(if_true, if_false, strict=True)]
