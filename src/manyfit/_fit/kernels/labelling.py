"""Of the parameters that give one curve, the ones that we report: widths positive, and ordered peaks from the left."""

import functools
import itertools
import operator

from ... import _lang as lang
from ..._lang import I32, Operand, Value, select
from ..maths.problem import Vector
from .spec import Options


class Labelling:
    """Nothing changes against a fixed value or a bound."""

    def __init__(self, options: Options, parameters: Vector, lower: Vector, upper: Vector) -> None:
        self._fixed, self._parameters, self._lower, self._upper = options.fixed, parameters, lower, upper
        self._flips: dict[int, Value] = {}
        self._places: dict[int, Value] = {}
        for group in options.widths:
            if not set(group) & set(options.fixed):
                has_room = [(lower[j] < -parameters[j]) & (-parameters[j] < upper[j]) for j in group if lower]
                self._flips |= dict.fromkeys(group, functools.reduce(operator.and_, has_room, parameters[group[0]] < 0))
        for peaks in options.peaks:
            self._sort(peaks)

    def _sort(self, peaks: tuple[tuple[int, ...], ...]) -> None:
        centres = [self._parameters[peak[0]] for peak in peaks]
        alike = [self._are_alike(*pair) for peak in peaks[1:] for pair in zip(peaks[0], peak, strict=True)]
        may_move = functools.reduce(operator.and_, itertools.chain(alike, map(lang.is_finite, centres)))
        for k, (peak, centre) in enumerate(zip(peaks, centres, strict=True)):
            before = [other <= centre for other in centres[:k]] + [other < centre for other in centres[k + 1 :]]
            rank = select(may_move, functools.reduce(operator.add, [flag.to(I32) for flag in before]), k)
            for role, j in enumerate(peak):
                self._places[j] = lang.constant(j, I32)
                for number, other in enumerate(peaks):
                    self._places[j] = select(rank == number, other[role], self._places[j])

    def _are_alike(self, i: int, j: int) -> Value:
        if i in self._fixed or j in self._fixed:
            return (self._parameters[i] == self._parameters[j]) & (i in self._fixed and j in self._fixed)
        if self._lower:
            return (self._lower[i] == self._lower[j]) & (self._upper[i] == self._upper[j])
        return lang.constant(True, lang.BOOL)

    def signed(self, j: Operand, value: Value) -> Value:
        """`value`, negated if parameter j is."""
        for k, flips in self._flips.items():
            if isinstance(j, Value) or j == k:
                value = select(flips & (j == k), -value, value)
        return value

    def place(self, j: Operand) -> Operand:
        """Where parameter j goes."""
        if not isinstance(j, Value):
            return self._places.get(int(j), j)
        return functools.reduce(lambda old, k: select(j == k, self._places[k], old), self._places, j)
