"""A model's own start: `guess(x, y)`, traced like the model, but free to sum over the fit's points.

Its expression has further steps: `("sum" | "min" | "max", value)`, `("at_largest", value, key)`,
`("best", score, count, candidate)`, `(terms, *parameters)`, which is `peak_search`, `("found", that search, j)`,
and a last one, `("tuple" | "without_spikes", *parameters)`. Its inputs are y, then the predictors, and each search's
candidate has a negative number.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .... import _lang as lang
from ...._expr.graph import LEAVES, Expression
from ...._expr.in_kernel import leaf_value, operate
from ...._lang import I32, Value, Var, select
from ...._trace import Recorder, Traced, TraceError
from ...maths.models.terms import Terms
from ...maths.problem import Point, SharedNumbers, Vector
from ..points import Points
from .reductions import REDUCTIONS, reduced
from .spikes import WithoutSpikes

_MOST_CANDIDATES = 4096


class _Largest:
    """What argmax returns: good for nothing but indexing."""

    def __init__(self, key: Traced) -> None:
        self.key = key


class GuessRecorder(Recorder):
    ignores_spikes = False  # a guess may set it

    def _summary(self, name: str, *operands: Traced) -> Traced:
        return Traced(self, self.apply(name, *operands).place, ())

    def reduce(self, name: str, operand: Traced) -> Any:
        if name in ("argmax", "argmin"):
            return _Largest(operand if name == "argmax" else -operand)
        if not operand.shape:
            return operand
        if operand.shape[0] > self.points:
            raise TraceError("it reduces over a selection. Use np.where to neutralise the other points.")
        if name == "mean":
            return self._summary("sum", operand) / self._summary("sum", self.const(1))
        return self._summary(name, operand)

    def index(self, array: Traced, index: Any) -> Traced:
        if isinstance(index, _Largest):
            return self._summary("at_largest", array, index.key)
        return super().index(array, index)

    def best(self, score: Callable[[Traced], Traced], count: Any) -> Traced:
        """Of the numbers 0, 1, … below `count`, the first with the highest score."""
        candidate = self.input(-1 - len(self.steps))
        return self._summary("best", score(candidate), self.lift(count), candidate)

    def searched(self, terms: Terms, starts: Sequence[Any]) -> list[Traced]:
        """Every parameter of a sum, from `peak_search`. Of `starts`, only those of `terms.others` count."""
        search = Traced(self, self.place((terms, *(self.lift(start).place for start in starts))), ())
        return [self.apply("found", search, self.const(j)) for j in range(len(starts))]

    def _result(self, result: Any) -> Traced:
        if not isinstance(result, tuple | list):
            raise TraceError("it must return a tuple with a start for each parameter.")
        if (last := self.apply("without_spikes" if self.ignores_spikes else "tuple", *result)).shape:
            raise TraceError("it returns an array where one number is needed. Use y.mean(), y.max() or x[y.argmax()].")
        return last


class Guess:
    """Evaluates a guess for one fit. All the sums that can be taken at the same time share a pass over the points."""

    def __init__(
        self,
        expression: Expression,
        type: lang.Type,
        team: lang.Team,
        points: Points,
        search: Callable[[Terms, Vector], Vector],
    ) -> None:
        if expression[-1][0] == "without_spikes" and any(step[0] in REDUCTIONS for step in expression):
            points = WithoutSpikes(team, points, type)
        self._steps, self._type, self._team, self._points = expression, type, team, points
        self._search_terms, self._found = search, dict[int, Vector]()
        self._numbers = SharedNumbers(type)
        self._varies: list[bool] = []
        self._search: list[int | None] = []  # the candidate on which a step depends
        for place, (name, *operands) in enumerate(expression):
            if name in LEAVES:
                self._varies.append(name == "input" and operands[0] >= 0)
                self._search.append(place if name == "input" and operands[0] < 0 else None)
            else:
                self._varies.append(name not in (*REDUCTIONS, "best") and any(self._varies[k] for k in operands))
                candidates = (self._search[k] for k in operands if self._search[k] is not None)
                self._search.append(None if name == "best" else next(candidates, None))

    def parameters(self) -> Vector:
        known: dict[int, Value] = {}
        self._settle(known, None)
        return [known[place] for place in self._steps[-1][1:]]

    def _settle(self, known: dict[int, Value], search: int | None) -> None:
        """Compute every step of this search that depends on no single point."""
        own = [place for place in range(len(self._steps) - 1) if self._search[place] == search]
        waiting = [place for place in own if not self._varies[place] and place not in known]
        while waiting:
            together = []
            for place in waiting:
                name, *operands = self._steps[place]
                if name in LEAVES:
                    known[place] = leaf_value(self._steps[place], self._type, number=self._numbers)
                elif self._is_ready(place, known, operands[2] if name == "best" else -1):
                    if name in REDUCTIONS:
                        together.append(place)
                    elif isinstance(name, Terms):
                        self._found[place] = self._search_terms(name, [known[k] for k in operands])
                        known[place] = self._found[place][0]
                    elif name == "found":
                        known[place] = self._found[operands[0]][int(self._steps[operands[1]][1])]
                    else:
                        known[place] = self._best(known, *operands) if name == "best" else self._value(place, known)
            if together:
                self._pass(known, together)
            waiting = [place for place in waiting if place not in known]

    def _is_ready(self, place: int, known: dict[int, Value], search: int) -> bool:
        pending, seen = list(self._steps[place][1:]), set()
        while pending:
            if (operand := pending.pop()) not in known and operand not in seen:
                if not self._varies[operand] and self._search[operand] != search:
                    return False
                seen.add(operand)
                pending += () if self._steps[operand][0] in LEAVES else self._steps[operand][1:]
        return True

    def _value(self, place: int, known: dict[int, Value], point: Point | None = None) -> Value:
        if place not in known:
            name, *operands = self._steps[place]
            if name == "input":
                assert point is not None
                return [*point.y, *point.x][operands[0]]
            known[place] = operate(name, [self._value(k, known, point) for k in operands], self._numbers)
        return known[place]

    def _pass(self, known: dict[int, Value], places: list[int]) -> None:
        def terms(point: Point) -> Iterator[Vector]:
            local = dict(known)
            return ([self._value(k, local, point) for k in self._steps[place][1:]] for place in places)

        names = [self._steps[place][0] for place in places]
        known |= zip(places, reduced(self._team, self._points, self._type, names, terms), strict=True)

    def _best(self, known: dict[int, Value], score: int, count: int, candidate: int) -> Value:
        own = select(known[count] >= 1, lang.minimum(known[count], _MOST_CANDIDATES), 1).to(I32)
        best, highest = Var(0, self._type), Var(-math.inf, self._type)
        for k in lang.count(0, lang.Team().max(own)):
            local = known | {candidate: k.to(self._type)}
            self._settle(local, candidate)
            is_higher = (local[score] > highest.value) & (k < own)
            winner = select(is_higher, local[candidate], best.value)
            best.value, highest.value = winner, select(is_higher, local[score], highest.value)
        return best.value
