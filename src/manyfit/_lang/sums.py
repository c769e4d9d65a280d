"""Sums of many terms that keep their digits."""

from .control import Var
from .ir import Type
from .values import Value, is_finite, no_fuse, select


class KahanSum:
    """A sum, and what rounding took from it. That turns an infinite sum into NaN, unless it `keeps_infinity`."""

    def __init__(self, type: Type, *, keeps_infinity: bool = True) -> None:
        self._sum, self._lost = Var(0, type), Var(0, type)
        self._keeps_infinity = keeps_infinity

    def add(self, term: Value) -> None:
        before, corrected = self._sum.value, no_fuse(term) - self._lost.value
        self._sum.value = after = before + corrected
        is_lost_known = is_finite(after) if self._keeps_infinity else None
        lost = (after - before) - corrected
        self._lost.value = lost if is_lost_known is None else select(is_lost_known, lost, 0)

    @property
    def value(self) -> Value:
        return self._sum.value

    @property
    def lost(self) -> Value:
        return self._lost.value

    def resume(self, value: Value, lost: Value) -> None:
        self._sum.value, self._lost.value = value, lost
