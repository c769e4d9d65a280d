"""Steps under construction: each is simplified as it is made, and knows its variables and, if an integer, its range."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._expr.curves.integers import IN_NUMPY
from ..._expr.curves.steps import INTEGERS, LARGEST_INTEGER, LOOPS, free_in
from ..._expr.graph import LEAVES, Step
from ..._expr.in_numpy import numpy_function
from ..._expr.operations import RELATIONS, STEPS
from ..refusals import TraceError

Terms = dict[int, int]  # of an affine step: each term's factor, and under -1 the constant

MOST_STEPS = 200_000  # with those that are dropped later
_UNKNOWN = (-LARGEST_INTEGER, LARGEST_INTEGER)
_COMPUTED = frozenset({*STEPS, *IN_NUMPY, *LEAVES, "axis", "turn", "shape", "table", "load", "search"}) - {"input"}


class Graph:
    def __init__(self, rounding: float) -> None:
        self.rounding, self.has_rounded = rounding, False  # how far x may be from evenly spaced, and whether it was
        self.steps: list[Step] = []
        self.free: list[frozenset[int]] = []
        self.is_known: list[bool] = []  # NumPy can compute it, from its variables alone
        self.numbers: list[float] = []
        self.tables: list[np.ndarray] = []
        self._places: dict[Any, int] = {}
        self._ranges: dict[int, tuple[int, int]] = {}

    def place(self, *step: Any) -> int:
        """As it is."""
        place = self._places.setdefault(step, new := len(self.steps))
        if place == new:
            if new == MOST_STEPS:
                raise TraceError(f"it takes more than {MOST_STEPS:,} operations to follow.")
            self.steps.append(step)
            self.free.append(free_in(self.steps, self.free, place))
            operands = () if step[0] in LEAVES else step[1:]
            self.is_known.append(step[0] in _COMPUTED and all(map(self.is_known.__getitem__, operands)))
        return place

    def whole(self, value: int) -> int:
        return self.place("int", int(value))

    def number(self, value: float) -> int:
        """Zero and one are part of the expression, since they spare whole terms."""
        if (text := float(value).hex()) in ("0x0.0p+0", "0x1.0000000000000p+0"):
            return self.place("const", float(value))
        if text not in self._places:
            self.numbers.append(float(value))
            self._places[text] = self.place("number", len(self.numbers) - 1)
        return self._places[text]

    def shape(self, lengths: Iterable[int]) -> int:
        return self.place("shape", *map(self.whole, lengths))

    def table(self, values: np.ndarray) -> int:
        values = np.array(values, float)
        if (key := (values.shape, values.tobytes())) not in self._places:
            self.tables.append(values)
            self._places[key] = self.place("table", self.shape(values.shape), self.place("name", -len(self.tables)))
        return self._places[key]

    def contents(self, table: int) -> np.ndarray:
        return self.tables[-1 - self.steps[self.steps[table][2]][1]]

    def constant(self, place: int) -> Any:
        """The Python number, or None."""
        name, *operands = self.steps[place]
        return operands[0] if name in ("int", "const") else self.numbers[operands[0]] if name == "number" else None

    def is_integer(self, place: int) -> bool:
        return self.steps[place][0] in INTEGERS

    def terms(self, *signed: tuple[int, int]) -> Terms:
        """Of a sum of integers, each with a factor."""
        found: Terms = {-1: 0}
        for sign, place in signed:
            name, *operands = self.steps[place]
            if name == "affine":
                pairs = [(-1, operands[0]), *zip(operands[2::2], operands[1::2], strict=True)]
                own = [(term, self.steps[factor][1]) for term, factor in pairs]
            else:
                own = [(-1, operands[0])] if name == "int" else [(place, 1)]
            for term, factor in own:
                found[term] = found.get(term, 0) + sign * factor
        return {term: factor for term, factor in found.items() if factor or term < 0}

    def affine(self, terms: Terms) -> int:
        constant, rest = terms.get(-1, 0), sorted((term, n) for term, n in terms.items() if n and term >= 0)
        if not rest:
            return self.whole(constant)
        if not constant and len(rest) == 1 == rest[0][1]:
            return rest[0][0]
        return self.place("affine", self.whole(constant), *(k for term, n in rest for k in (self.whole(n), term)))

    def sum(self, *signed: tuple[int, int], plus: int = 0) -> int:
        terms = self.terms(*signed)
        return self.affine(terms | {-1: terms[-1] + plus})

    def limits(self, place: int) -> tuple[int, int]:
        """The least and the greatest value of an integer."""
        if place not in self._ranges:
            self._ranges[place] = self._range(place, *self.steps[place])
        return self._ranges[place]

    def _range(self, place: int, name: str, *operands: int) -> tuple[int, int]:
        if name == "int":
            return operands[0], operands[0]
        if name == "affine":
            return -self._greatest(self.terms((-1, place))), self._greatest(self.terms((1, place)))
        if name in ("axis", "turn", "modulo", "clamp"):
            return 0, max(self.limits(operands[1])[1] - 1, 0)
        if name == "search":
            return 0, self.constant(self.steps[self.steps[operands[0]][1]][1])
        if name == "integer":
            step = self.steps[operands[0]]
            values = self.contents(step[1]) if step[0] == "load" and self.steps[step[1]][0] == "table" else None
            is_bounded = values is not None and values.size and abs(values).max() < LARGEST_INTEGER
            return (int(values.min()), int(values.max())) if values is not None and is_bounded else _UNKNOWN
        (a, b), (c, d) = map(self.limits, operands[-2:])
        if name == "product":
            return min(corners := (a * c, a * d, b * c, b * d)), max(corners)
        return {
            "quotient": (0, b // max(c, 1)),
            "least": (min(a, c), min(b, d)),
            "most": (max(a, c), max(b, d)),
            "choice": (min(a, c), max(b, d)),
            "wrapped": (min(a + c, 0), max(b, d - 1)),
        }[name]

    def _greatest(self, terms: Terms) -> int:
        """An inner loop's count may depend on an outer one's turn."""
        if (last := max(terms)) < 0:
            return terms[-1]
        rest, factor = self.affine({term: n for term, n in terms.items() if term != last}), terms[last]
        if factor > 0 and self.steps[last][0] in ("axis", "turn"):
            return self._greatest(self.terms((1, rest), (factor, self.steps[last][2]))) - factor
        return self.limits(rest)[1] + factor * self.limits(last)[factor > 0]

    def make(self, name: str, *operands: int) -> int:
        """A step that is no leaf, or a simpler one of the same value. Integers are converted where they must be."""
        if name in STEPS and name not in ("segment", "lookup"):
            return self._elementwise(name, operands)
        rule = getattr(self, f"_{name}", None) if name in IN_NUMPY or name == "load" else None
        found = rule and rule(*operands)
        return self.place(name, *operands) if found is None else found

    def real(self, place: int) -> int:
        return self.make("real", place) if self.is_integer(place) else place

    def _elementwise(self, name: str, operands: Sequence[int]) -> int:
        if name == "where":
            truth, a, b = self.real(operands[0]), *operands[1:]
            if (known := self.constant(truth)) is not None or a == b:
                return a if known != 0 else b
            if self.is_integer(a) and self.is_integer(b):
                return self.place("choice", truth, a, b)
        elif all(map(self.is_integer, operands)) and (found := self._of_integers(name, *operands)) is not None:
            return found
        operands = list(map(self.real, operands))
        if name == "complex":
            return self.place(name, *operands)
        if None not in (values := list(map(self.constant, operands))):
            with np.errstate(all="ignore"):
                return self.number(numpy_function(name, ())(*map(np.float64, values)))
        for k, other in ((0, -1), (-1, 0)):
            if self.steps[operands[k]][0] == "const":
                if name == "multiply" and values[k] in (0, 1):
                    return operands[other if values[k] else k]
                if (name, values[k]) == ("add", 0) or (k and (name, values[k]) in (("subtract", 0), ("divide", 1))):
                    return operands[other]
        return self.place(name, *operands)

    def _of_integers(self, name: str, a: int, b: Any = None, *_: Any) -> int | None:
        if name in RELATIONS:
            return self.make("zero" if name == "equal" else "below", self.sum((1, a), (-1, b), plus=-("_" in name)))
        if name in ("floor", "rint"):
            return a
        if name == "absolute":
            return self.make("most", a, self.sum((-1, a)))
        if name in ("add", "subtract", "negative"):
            found = self.sum((-1, a)) if b is None else self.sum((1, a), (1 if name == "add" else -1, b))
        elif name in ("multiply", "square"):
            found = self.make("product", a, a if b is None else b)
        else:
            return None
        return found if max(map(abs, self.limits(found))) < 64 * LARGEST_INTEGER else None

    def _affine(self, constant: int, *rest: int) -> int:
        return self.sum((1, constant), *zip(map(self.constant, rest[::2]), rest[1::2], strict=True))

    def _product(self, a: int, b: int) -> int | None:
        for factor, other in ((a, b), (b, a)):
            if (known := self.constant(factor)) is not None:
                return self.sum((known, other))
        return None

    def _divided(self, a: int, divisor: int) -> tuple[int, int]:
        """a = divisor·first + second, where the second is not negative."""
        n, terms = self.constant(divisor), self.terms((1, a))
        whole = {term: factor // n for term, factor in terms.items() if factor % n == 0}
        rest = self.affine({term: factor for term, factor in terms.items() if factor % n})
        carry = self.limits(rest)[0] // n
        return self.affine(whole | {-1: whole.get(-1, 0) + carry}), self.sum((1, rest), plus=-carry * n)

    def _quotient(self, a: int, divisor: int) -> int:
        whole, rest = self._divided(a, divisor)
        is_small = self.limits(rest)[1] < self.constant(divisor)
        return whole if is_small else self.sum((1, whole), (1, self.place("quotient", rest, divisor)))

    def _modulo(self, a: int, divisor: int) -> int:
        rest = self._divided(a, divisor)[1]
        return rest if self.limits(rest)[1] < self.constant(divisor) else self.place("modulo", rest, divisor)

    def _least(self, a: int, b: int) -> int | None:
        low, high = self.limits(self.sum((1, a), (-1, b)))
        return a if high <= 0 else b if low >= 0 else None

    def _most(self, a: int, b: int) -> int | None:
        return None if (least := self._least(a, b)) is None else a + b - least

    def _choice(self, *operands: int) -> int:
        return self._elementwise("where", operands)

    def _wrapped(self, index: int, length: int) -> int | None:
        low, high = self.limits(index)
        return index if low >= 0 else self.sum((1, index), (1, length)) if high < 0 else None

    def _integer(self, x: int) -> int | None:
        if (known := self.constant(x)) is not None:
            return self.whole(IN_NUMPY["integer"](known))
        return x if self.is_integer(x) else self.steps[x][1] if self.steps[x][0] == "real" else None

    def _real(self, a: int) -> int | None:
        if (known := self.constant(a)) is not None:
            return self.number(known)
        name, first, *_ = self.steps[a]
        is_from_table = name == "integer" and self.limits(a) != _UNKNOWN and self.is_known[first]
        return first if is_from_table and not (self.contents(self.steps[first][1]) % 1).any() else None

    def _detached(self, a: int) -> int | None:
        return self.real(a) if self.is_known[a] or self.is_integer(a) else None

    def _below(self, a: int) -> int | None:
        low, high = self.limits(a)
        return self.number(high < 0) if high < 0 or low >= 0 else None

    def _zero(self, a: int) -> int | None:
        low, high = self.limits(a)
        return self.number(low == 0) if low > 0 or high < 0 or low == high else None

    def _load(self, memory: int, *indices: int) -> int | None:
        kind, _, *operands = self.steps[memory]
        if kind not in ("table", "listed") or None in (known := list(map(self.constant, indices))):
            return None
        if kind == "listed":
            return operands[min(max(known[0], 0), len(operands) - 1)]
        values = self.contents(memory)
        return self.number(values.flat[np.ravel_multi_index(known, values.shape, "clip")])

    def below(self, roots: Iterable[int], admits: Callable[[int], bool] = lambda _: True) -> list[int]:
        """In order, those steps and the ones from which they are computed, as far as they are admitted."""
        found, pending = set(), list(roots)
        while pending:
            if (place := pending.pop()) not in found and admits(place):
                found.add(place)
                pending += self.steps[place][1:] if self.steps[place][0] not in LEAVES else ()
        return sorted(found)

    def rewritten(
        self,
        roots: Sequence[int],
        rule: Callable[[int, list[int]], int | None],
        admits: Callable[[int], bool] = lambda _: True,
    ) -> list[int]:
        """`rule(place, new operands)` gives a step's replacement, or None to keep its operation."""
        new: dict[int, int] = {}
        for place in self.below(roots, admits):
            name, *operands = self.steps[place]
            if name not in LEAVES:
                changed = [new.get(int(k), int(k)) for k in operands]
                if (found := rule(place, changed)) is not None or changed != operands:
                    new[place] = self.make(name, *changed) if found is None else found
        return [new.get(root, root) for root in roots]

    def substituted(self, place: int, values: Mapping[int, int]) -> int:
        """With those steps in place of the variables."""
        return self.rewritten([place], lambda k, _: values.get(k), lambda k: not self.free[k].isdisjoint(values))[0]

    def axes_in(self, place: int) -> dict[int, int]:
        """Each `axis` variable on which it depends, with its number."""
        return {k: self.steps[self.steps[k][1]][1] for k in self.free[place] if self.steps[k][0] == "axis"}

    def extent(self, variable: int) -> int:
        """How many values an axis or a turn may take."""
        return self.limits(variable)[1] + 1 if self.steps[variable][0] in ("axis", "turn") else 1

    def cost(self, place: int, variables: frozenset[int]) -> int:
        """Of computing a real step again when those variables change, roughly."""
        names = [self.steps[k][0] for k in self.below([place], lambda k: not self.free[k].isdisjoint(variables))]
        return sum(STEPS[name].cost if name in STEPS else 1000 * (name in LOOPS) + (name == "load") for name in names)

    def in_numpy(self, place: int, values: Mapping[int, np.ndarray]) -> Any:
        """Of a step that `is_known`."""
        known: dict[Any, Any] = dict(values)
        with np.errstate(all="ignore"):
            for k in self.below([place], lambda k: k not in values):
                name, *operands = self.steps[k]
                if name in LEAVES or name in ("shape", "table"):
                    known[k] = self.contents(k) if name == "table" else self.constant(k)
                    continue
                first, *rest = args = [known[j] for j in operands]
                if name == "load":
                    known[k] = first.flat[np.ravel_multi_index(rest, first.shape, "clip")] if first.size else math.nan
                else:
                    search = functools.partial(np.searchsorted, side="right") if name == "search" else None
                    value = np.asarray((search or IN_NUMPY.get(name) or numpy_function(name, ()))(*args))
                    known[k] = value * 1.0 if value.dtype == bool else value
        return known[place]

    def tabulated(self, values: np.ndarray, indices: Sequence[int]) -> int:
        """`values[*indices]`, with no table along an axis where they are level, or evenly spaced integers."""
        if not values.size:
            return self.number(math.nan)
        is_whole = values.dtype.kind in "iu" and abs(values).max() < LARGEST_INTEGER
        kept = [axis for axis in range(values.ndim) if not _is_level(values, axis)]
        values = values[tuple(slice(None) if axis in kept else 0 for axis in range(values.ndim))]
        indices = [indices[axis] for axis in kept]
        if not is_whole:
            return self.make("load", self.table(values), *indices) if kept else self.number(float(values))
        values = np.asarray(values, np.int64)
        first = int(values.flat[0])
        steps = [int(values.take(1, axis).flat[0]) - first for axis in range(values.ndim)]
        if np.array_equal(values, first + sum(map(np.multiply, steps, np.indices(values.shape, sparse=True)))):
            return self.sum(*zip(steps, indices, strict=True), plus=first)
        return self.make("integer", self.make("load", self.table(values), *indices))


def _is_level(values: np.ndarray, axis: int) -> bool:
    """To the rounding that the differences of so many evenly spaced numbers have."""
    first = values.take([0], axis)
    if values.dtype.kind != "f":
        return bool((values == first).all())
    with np.errstate(all="ignore"):
        return bool(
            ((values == first) | (abs(values - first) < abs(first) * (min(values.size, 4096) * 2.0**-50))).all()
        )
