"""Finding, loading and storing inside a reduction kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ... import _lang as lang
from ..._arrays.access import storage_type, unravel
from ..._lang import BOOL, F32, I32, I64, Operand, Value
from ..maths.accumulators import State
from ..maths.statistic import Statistic
from ..plan.choice import Plan
from ..plan.layout import INDEX, OUT, Layout
from .mixed import to_half
from .sources import Item, Source

REDUCED, LAST = -1, -2  # axes; the other kept ones count on downwards


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that one kernel is compiled from. It is hashed by identity, which a warm call can afford."""

    statistic: Statistic
    source: Source
    plan: Plan
    finishes: bool  # it stores results, not states


def layout_arguments(layout: Layout) -> dict[str, int]:
    """The launch arguments that `length` and `Place` read."""
    args = {}
    for number, axis in enumerate((*layout.kept, layout.reduced), -len(layout.kept) - 1):
        args[f"length{number}"] = axis.length
        args |= {f"stride{number}.{operand}": stride for operand, stride in enumerate(axis.strides)}
    return args


def length(axis: int) -> Value:
    return lang.scalar(f"length{axis}", I32)


class Place:
    """An offset on each operand. Axes count back from `REDUCED`."""

    def __init__(self, recipe: Recipe, offsets: list[Value]) -> None:
        self._recipe = recipe
        self.offsets = offsets

    @classmethod
    def origin(cls, recipe: Recipe) -> Self:
        start = [lang.constant(0, I64)] * (len(recipe.source.types) + 1)
        return cls(recipe, [*start, lang.scalar("first_index", recipe.statistic.counter)])

    @property
    def index(self) -> Value:
        return self.offsets[INDEX]

    def moved(self, axis: int, steps: Operand) -> Place:
        steps = steps if isinstance(steps, Value) else lang.constant(steps, I32)
        known = self._recipe.plan.strides
        offsets = []
        for operand, offset in enumerate(self.offsets):
            stride = known[axis][operand] if axis >= LAST else None
            factor = lang.scalar(f"stride{axis}.{operand}", offset.type) if stride is None else stride
            offsets.append(offset + steps.to(offset.type) * factor)
        return Place(self._recipe, offsets)

    def entered(self, axes: range, number: Value, *, is_split: bool = False) -> tuple[Place, Value]:
        """The `number`th place of `axes` in C order. A split slice's parts count slowest; also returns which part."""
        lengths = [length(axis) for axis in axes]
        found = unravel(number, lengths) if is_split else (lang.constant(0, I32), *unravel(number, lengths[1:]))
        part, *coordinates = found
        place = Place(self._recipe, list(self.offsets))
        place.offsets[OUT] += part.to(I64) * lang.scalar("part_stride", I64)
        for axis, coordinate in zip(axes, coordinates, strict=False):
            place = place.moved(axis, coordinate)
        return place, part

    def load(self, axis: int, count: int = 1, is_inside: Value | None = None) -> list[Item]:
        """`count` neighbours along `axis`: one, or a whole vector of the plan's."""
        is_inside = lang.constant(True, BOOL) if is_inside is None else is_inside
        places = [self.moved(axis, k) for k in range(count)]
        types = self._recipe.source.types
        loaded = [[lang.Var(0, type) for _ in places] for type in types]
        with lang.when(is_inside):
            for operand, (type, variables) in enumerate(zip(types, loaded, strict=True)):
                array = lang.buffer(f"in{operand}", type)
                is_wide, start = self._recipe.plan.aligned[operand], self.offsets[operand]
                values = array.wide(start, count) if is_wide else [array[p.offsets[operand]] for p in places]
                for variable, value in zip(variables, values, strict=True):
                    variable.value = value
        return [Item([each[k].value for each in loaded], is_inside, place.index) for k, place in enumerate(places)]

    def prefetch(self) -> None:
        for operand, type in enumerate(self._recipe.source.types):
            lang.buffer(f"in{operand}", type).prefetch(self.offsets[operand])

    def further_out(self, elements: Value) -> Place:
        offsets = list(self.offsets)
        offsets[OUT] += elements
        return Place(self._recipe, offsets)

    def store(self, state: State, length: Value | None = None) -> None:
        if self._recipe.finishes:
            self.report(self._recipe.statistic.finish(state, length))
        else:
            for k, value in enumerate(state):
                lang.buffer(f"state{k}", value.type)[self.offsets[OUT]] = value

    def report(self, results: Mapping[str, Value]) -> None:
        encoded = {name: _encode(results[name], type) for name, type in self._recipe.statistic.outputs.items()}
        for name, value in encoded.items():
            lang.buffer(name, value.type)[self.offsets[OUT]] = value


def state_of(recipe: Recipe, items: Sequence[Item]) -> State:
    return recipe.source.state(recipe.statistic, items) if items else recipe.statistic.empty()


def _encode(value: Value, dtype: np.dtype) -> Value:
    return to_half(value.to(F32)) if dtype == np.float16 else value.to(storage_type(dtype))
