"""Each public reduction as accumulators, and the arithmetic that turns their states into results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import _lang as lang
from ..._lang import BOOL, F32, I32, I64, U64, Type, Value, maths, select
from .accumulators import Accumulator, CompensatedSum, Count, Extreme, Moments, Position, PowerSums, Sample, State, Sum

EMPTY = "empty"  # the output that tells which slices had too few values


@dataclass(frozen=True)
class Statistic:
    name: str  # sum, mean, var, std, min, max, argmin, argmax or summarize
    element: Type  # of the values, as NumPy would report their minimum
    result: Type  # of a sum, a mean or a variance
    skips_nan: bool
    has_gaps: bool  # some values may be missing, so that the count is not the slice's length
    flags_empty: bool
    is_long: bool  # enough values for rounding errors to pile up
    has_power_sums: bool  # a variance comes from exact integer sums
    counter: Type  # holds any count or index

    @cached_property
    def parts(self) -> dict[str, Accumulator]:
        name = self.name
        is_float = self.result.kind == "f"
        real = np.promote_types(self.result, F32)
        ordered = self.element if self.element.itemsize >= 4 else F32 if self.element.kind == "f" else I32
        parts: dict[str, Accumulator] = {}
        if name in ("sum", "mean", "summarize"):
            parts["sum"] = (CompensatedSum if self.is_long else Sum)(real) if is_float else Sum(U64)
        if name in ("var", "std", "summarize"):
            parts["moments"] = (PowerSums if self.has_power_sums else Moments)(real, self.counter)
        elif self.is_positional:
            parts["position"] = Position(ordered, name == "argmax", self.counter)
        elif self.has_gaps and (name == "mean" or self.flags_empty):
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
        return [value for part in self.parts.values() for value in part.of(samples)]

    def merge(self, a: State, b: State) -> State:
        left, right = self._by_part(a), self._by_part(b)
        return [value for name, part in self.parts.items() for value in part.merge(left[name], right[name])]

    def finish(self, state: State) -> dict[str, Value]:
        """A value for each of `outputs`. The launch passes the slices' `length`, and `ddof`."""
        states = self._by_part(state)
        counted = states.get("count") or states.get("moments")
        count = counted[0] if counted else lang.scalar("length", self.counter)
        results: dict[str, Value] = {name: states[name][0] for name in ("min", "max") if name in states}
        results |= {"count": count, EMPTY: count == 0}
        if isinstance(summed := self.parts.get("sum"), Sum):
            results["sum"] = summed.total(states["sum"])
            if self.name != "sum":
                results["mean"] = summed.mean(states["sum"], count)
        if isinstance(moments := self.parts.get("moments"), Moments | PowerSums):
            squares = moments.squares(states["moments"])
            freedom = count.to(squares.type) - lang.scalar("ddof", squares.type)
            variance = squares / lang.maximum(freedom, 0)
            if self.has_gaps:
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
