"""What a pass reads: the caller's arrays, or the states that an earlier pass left."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays.access import decode, storage_type
from ..._expr.graph import Expression
from ..._expr.in_kernel import evaluate
from ..._expr.operations import operation_count
from ..._lang import BOOL, Type, Value
from ..maths.accumulators import Sample, State, pairwise
from ..maths.statistic import Statistic
from .mixed import Evaluation, Mixture


class Item(NamedTuple):
    stored: list[Value]  # what each operand holds at one place
    is_inside: Value  # otherwise it is to be ignored
    position: Value


class Function(NamedTuple):
    """A user's traced function of the operands: its arguments, then the arrays that it captured."""

    expression: Expression
    arguments: int
    type: Type  # that it is computed in
    is_truth: bool
    mixture: Mixture | None

    def of(self, operands: list[Value]) -> Value:
        if self.mixture is None:
            inputs, arrays = operands[: self.arguments], operands[self.arguments :]
            value = evaluate(self.expression, self.type, inputs, lang.buffer("numbers", self.type), arrays)
        else:
            value = Evaluation(self.expression, self.type, self.mixture, operands, self.arguments).value
        return value != 0 if self.is_truth else lang.no_fuse(value)


class Elements(NamedTuple):
    """The operands are arrays of `dtypes`, then the masks of those that have one, `where`, and the weights."""

    dtypes: tuple[np.dtype, ...]
    masks: int = 0
    function: Function | None = None  # without one, the first array holds the values
    has_where: bool = False
    weights: np.dtype | None = None

    @property
    def has_numbers(self) -> bool:
        return self.function is not None and any(step[0] == "number" for step in self.function.expression)

    @property
    def cost(self) -> int:
        return 0 if self.function is None else operation_count(self.function.expression)

    @property
    def types(self) -> tuple[Type, ...]:
        weights = [] if self.weights is None else [self.weights]
        return tuple(map(storage_type, (*self.dtypes, *[BOOL] * (self.masks + self.has_where), *weights)))

    def state(self, statistic: Statistic, items: Sequence[Item]) -> State:
        return statistic.of([self.sample(item, statistic.skips_nan) for item in items])

    def sample(self, item: Item, skips_nan: bool) -> Sample:
        values = [decode(stored, dtype) for stored, dtype in zip(item.stored, self.dtypes, strict=False)]
        if self.function is not None:
            values = [self.function.of(values)]
        is_present, rest = item.is_inside, item.stored[len(self.dtypes) :]
        for mask in rest[: self.masks]:
            is_present &= mask == 0
        if self.has_where:
            is_present &= rest[self.masks] != 0
        weight = None if self.weights is None else decode(rest[-1], self.weights)
        if skips_nan:
            for value in (*values, weight):  # a second value is the other half of a complex number
                if value is not None and value.type.kind == "f":
                    is_present &= ~lang.is_nan(value)
        return Sample(values[0], is_present, item.position, weight)


@dataclass(frozen=True)
class States:
    """Each operand is one field of a state."""

    types: tuple[Type, ...]
    cost = 0
    has_numbers = False

    def state(self, statistic: Statistic, items: Sequence[Item]) -> State:
        empty = statistic.empty()
        states = [
            [lang.select(each.is_inside, *pair) for pair in zip(each.stored, empty, strict=True)] for each in items
        ]
        return pairwise(states, statistic.merge)


Source = Elements | States
