"""Each public reduction as accumulators, and the arithmetic that turns their states into results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import _lang as lang
from ..._lang import BOOL, F32, F64, I32, I64, U64, Type, Value, maths, select
from .accumulators import (
    Accumulator,
    CompensatedSum,
    Count,
    Extreme,
    Moments,
    Position,
    PowerSums,
    Sample,
    State,
    Sum,
    WeightedMoments,
)

EMPTY = "empty"  # the output that tells which slices had too few values
SELECTIONS = ("median", "quantile")  # they have no state; see `order`


@dataclass(frozen=True)
class Statistic:
    name: str  # sum, mean, var, std, min, max, argmin, argmax, summarize, median or quantile
    element: Type  # of the values, as NumPy would report their minimum
    result: Type  # of a sum, a mean or a variance
    skips_nan: bool
    has_gaps: bool  # some values may be missing, so that the count is not the slice's length
    flags_empty: bool
    is_long: bool  # enough values for rounding errors to pile up
    has_power_sums: bool  # a variance comes from exact integer sums
    counter: Type  # holds any count or index
    has_where: bool = False  # the caller may have selected nothing of a slice
    is_weighted: bool = False
    is_wide: bool = False  # it adds in float64, whatever the result's type

    @property
    def real(self) -> Type:
        """The type of its floating arithmetic."""
        return F64 if self.is_wide else np.promote_types(self.result, F32)

    @property
    def is_selection(self) -> bool:
        return self.name in SELECTIONS

    @cached_property
    def parts(self) -> dict[str, Accumulator]:
        name = self.name
        is_float = self.result.kind == "f"
        real = self.real
        summed = (CompensatedSum if self.is_long else Sum)(real)
        ordered = self.element if self.element.itemsize >= 4 else F32 if self.element.kind == "f" else I32
        parts: dict[str, Accumulator] = {}
        if self.is_selection:
            return parts
        if name in ("sum", "mean", "summarize"):
            parts["sum"] = summed if is_float else Sum(U64)
        if self.is_weighted and name != "sum":
            parts["weight"] = summed
            if name != "mean":
                parts["moments"] = WeightedMoments(real, real)
        elif name in ("var", "std", "summarize"):
            parts["moments"] = (PowerSums if self.has_power_sums else Moments)(real, self.counter)
        elif self.is_positional:
            parts["position"] = Position(ordered, name == "argmax", self.counter)
        elif self.has_gaps and (name == "mean" or self.flags_empty or (self.has_where and name != "sum")):
            parts["count"] = Count(self.counter)
        for extreme in ("min", "max"):
            if name in (extreme, "summarize"):
                parts[extreme] = Extreme(ordered, extreme == "max", self.skips_nan)
        return parts

    @property
    def is_positional(self) -> bool:
        return self.name in ("argmin", "argmax")

    @cached_property
    def outputs(self) -> dict[str, Type]:
        if self.name == "summarize":
            types = {"count": I64, "mean": self.result, "var": self.result, "min": self.element, "max": self.element}
        else:
            is_extreme = self.name in ("min", "max")
            types = {self.name: I64 if self.is_positional else self.element if is_extreme else self.result}
        return types | ({EMPTY: BOOL} if self.flags_empty else {})

    @cached_property
    def state_types(self) -> tuple[Type, ...]:
        return tuple(type for part in self.parts.values() for _, type in part.empty())

    @cached_property
    def state_bytes(self) -> int:
        return sum(type.itemsize for type in self.state_types)

    def empty(self) -> State:
        return [lang.constant(*field) for part in self.parts.values() for field in part.empty()]

    def of(self, samples: Sequence[Sample]) -> State:
        return [value for name, part in self.parts.items() for value in part.of(self._terms(name, samples))]

    def _terms(self, part: str, samples: Sequence[Sample]) -> Sequence[Sample]:
        """With weights, the sums are those of the products and of the weights."""
        if not self.is_weighted or part not in ("sum", "weight"):
            return samples
        type, terms = self.real if self.result.kind == "f" else U64, []
        for sample in samples:
            assert sample.weight is not None
            weight = sample.weight.to(type)
            terms.append(sample._replace(value=weight if part == "weight" else weight * sample.value.to(type)))
        return terms

    def merge(self, a: State, b: State) -> State:
        left, right = self._by_part(a), self._by_part(b)
        return [value for name, part in self.parts.items() for value in part.merge(left[name], right[name])]

    def finish(self, state: State, length: Value | None = None) -> dict[str, Value]:
        """A value for each of `outputs`. The launch passes `ddof`, and the slices' `length` if all have the same."""
        states = self._by_part(state)
        if isinstance(weights := self.parts.get("weight"), Sum):
            count = weights.total(states["weight"])
        elif counted := states.get("count") or states.get("moments"):
            count = counted[0]
        else:
            count = lang.scalar("length", self.counter) if length is None else length
        results: dict[str, Value] = {name: states[name][0] for name in ("min", "max") if name in states}
        if self.has_where and self.element.kind == "f":
            results = {name: select(count == 0, np.nan, value) for name, value in results.items()}
        results |= {"count": count, EMPTY: count == 0}
        if isinstance(summed := self.parts.get("sum"), Sum):
            results["sum"] = summed.total(states["sum"])
            if weights is not None:
                results["mean"] = select((count == 0) | ~lang.is_finite(count), np.nan, results["sum"] / count)
            elif self.name != "sum":
                results["mean"] = summed.mean(states["sum"], count)
        if isinstance(moments := self.parts.get("moments"), Moments | PowerSums):
            squares = moments.squares(states["moments"])
            freedom = count.to(squares.type) - lang.scalar("ddof", squares.type)
            variance = squares / lang.maximum(freedom, 0)
            if self.has_gaps or self.is_weighted:
                variance = select(freedom > 0, variance, np.nan)
            results |= {"var": variance, "std": maths.sqrt(variance)}
            if self.name != "summarize":
                results[EMPTY] = freedom <= 0
        if "position" in states:
            index = states["position"][1]
            results[EMPTY] = index == np.iinfo(self.counter).max
            results[self.name] = select(results[EMPTY], 0, index) if self.has_gaps else index
        return {name: results[name] for name in self.outputs}

    def _by_part(self, state: State) -> dict[str, State]:
        values = iter(state)
        return {name: [next(values) for _ in part.empty()] for name, part in self.parts.items()}
