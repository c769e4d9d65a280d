"""Parts of an expression that depend on one predictor alone, computed once for each of its distinct values.

On a grid the rows and columns share them: a Gaussian integrated over 7×7 pixels needs 28 `erf` rather than 196.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _lang as lang
from .._lang import I32, Type, Value
from .derivative import Differentiated, Tangent
from .graph import LEAVES, Expression
from .operations import STEPS


class Table(NamedTuple):
    """Of one predictor."""

    input: int
    first: int  # of the numbers that hold how many distinct values it has, and then those
    room: int  # for so many at most
    array: int  # that holds each point's place among them


@functools.lru_cache(256)
def steps_by_predictor(expression: Expression, parameters: int) -> dict[int, list[int]]:
    """For each input after the parameters, the steps that depend on it and on nothing else that varies."""
    uses: list[frozenset[int]] = []
    for name, *operands in expression:
        if name in LEAVES:
            uses.append(
                frozenset(
                    [-1] if name == "array" else operands if name == "input" and operands[0] >= parameters else ()
                )
            )
        else:
            uses.append(frozenset().union(*(uses[k] for k in operands)))
    found: dict[int, list[int]] = {}
    for place, inputs in enumerate(uses):
        if len(inputs) == 1 and -1 not in inputs and expression[place][0] != "complex":
            found.setdefault(min(inputs), []).append(place)
    return found


def cost_of(expression: Expression, places: list[int]) -> int:
    return sum(STEPS[expression[place][0]].cost for place in places if expression[place][0] not in LEAVES)


class _Stored(NamedTuple):
    """A step's value and the parts of its tangents: each an array, or a value that is the same at all points."""

    value: Any
    tangents: dict[int, tuple[Tangent, Any]]


class Tabulated(Differentiated):
    """Making it fills the tables, which are the lane's own."""

    def __init__(
        self,
        expression: Expression,
        type: Type,
        parameters: Mapping[int, Value],
        numbers: Any,
        tables: tuple[Table, ...],
    ) -> None:
        self._tables: dict[Table, dict[int, _Stored]] = {}
        self._skipped: set[int] = set()
        super().__init__(expression, type, parameters, numbers)
        steps = steps_by_predictor(expression, len(parameters))
        for table in tables:
            self._tables[table] = self._filled(table, steps[table.input])
            self._skipped |= {place for place in steps[table.input] if expression[place][0] not in LEAVES}
        self._find_factors()

    def _filled(self, table: Table, places: list[int]) -> dict[int, _Stored]:
        """With the steps that others use. Equal parts share an array, so that their factors can still be added."""
        others = (step for k, step in enumerate(self._expression) if k not in places and step[0] not in LEAVES)
        used = {*self._results, *(operand for step in others for operand in step[1:])}
        factors = {place: self._tangents[place] for place in places}  # from the dry run, which lies outside the loop
        arrays: dict[Any, lang.Array] = {}

        def kept(value: Value) -> Any:
            if value.node.op == "const":
                return value
            if value.node not in arrays:
                arrays[value.node] = lang.private(self._type, table.room)
                arrays[value.node][row] = value
            return arrays[value.node]

        stored = {}
        for row in lang.count(0, self._numbers[table.first].to(I32)):
            for place in places:
                self._step(place, input={table.input: self._numbers[row + (table.first + 1)]})
                if place in used and self._expression[place][0] not in LEAVES:
                    parts = {j: (factors[place][j], kept(each.part)) for j, each in self._tangents[place].items()}
                    stored[place] = _Stored(kept(self._values[place]), parts)
        return stored

    def _run_steps(self, inputs: Any, arrays: Any) -> None:
        for table, stored in self._tables.items():
            row = arrays[table.array]
            row = lang.select((row >= 0) & (row < table.room), row, 0).to(I32)  # a lane may be past its last point
            read = functools.cache(lambda kept, row=row: kept[row] if isinstance(kept, lang.Array) else kept)
            for place, (value, tangents) in stored.items():
                self._values[place] = read(value)
                self._tangents[place] = {j: like._replace(part=read(part)) for j, (like, part) in tangents.items()}
        for place, varies in enumerate(self._varies):
            if varies and place not in self._skipped:
                self._step(place, input=inputs, array=arrays)
