"""Tracing a whole curve. What all fits share of x is real, and what each has of its own is read in the kernel."""

import contextlib
import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._arrays.view import Shape
from ...._expr.curves.steps import Program
from ...._expr.operations import STEPS
from ...._trace import TraceError
from ...._trace.curves.library.arrays import in_shape
from ...._trace.curves.recorder import CurveRecorder
from ...._trace.driver import is_fatal
from ...._trace.refusals import as_refusal
from ...._trace.vectors import Rows
from ..host.real_x import Reading, each_part, leaves, maker, own_parts
from ..predictors import Binding

MOST_POINTS = 2**20
_MOST_INPUTS = 12


class Inputs(NamedTuple):
    """A call's x, as `on_host` gives it, and its `own_parts`."""

    x: Any
    reading: Reading
    own: dict[int, np.ndarray]
    batch: Shape

    @classmethod
    def of(cls, x: Any, reading: Reading, batch: Shape, along: Shape) -> "Inputs":
        x = tuple(x) if reading.has_rows else x
        return cls(x, reading, own_parts(x, reading, batch, along), batch)

    def _distinct(self, part: np.ndarray) -> np.ndarray:
        """Without the repeats along a fit's own axes."""
        return part[(..., *(slice(None if stride else 1) for stride in part.strides[len(self.batch) :]))]

    def rows(self) -> list[np.ndarray]:
        """Each own part with a row for each fit."""
        return [self._distinct(part).reshape(*self.batch, -1) for part in self.own.values()]

    def digest(self) -> bytes:
        """Of all that a trace may have taken from it."""
        found = hashlib.blake2b(
            repr((self.reading.is_stacked, type(self.x), list(getattr(self.x, "keys", tuple)()))).encode()
        )
        for part in leaves(self.x):
            if id(part) in self.own:
                found.update(
                    repr(
                        [
                            each.shape[len(self.batch) :]
                            for each in (self.own[id(part)], self._distinct(self.own[id(part)]))
                        ]
                    ).encode()
                )
            else:
                array = np.asarray(part)
                found.update(
                    repr(array.shape).encode()
                    + (array.tobytes() if array.dtype.kind != "O" else repr(array.tolist()).encode())
                )
        return found.digest()

    def for_tracing(self, r: CurveRecorder) -> Any:
        if not self.own:
            return maker(self.x, self.reading)()
        if len(self.own) > _MOST_INPUTS:
            raise TraceError(f"x has more than {_MOST_INPUTS} parts that differ between fits.")

        def part_for(part: Any) -> Any:
            if (own := self.own.get(id(part))) is None:
                return r.substitution(maker(part, Reading())())
            column = r.column(list(self.own).index(id(part)), self._distinct(own).shape[len(self.batch) :])
            return in_shape(column, own.shape[len(self.batch) :])

        parts = each_part(self.x, part_for)
        is_array = type(parts) is tuple and self.reading.is_stacked and len(set(map(np.shape, parts))) == 1
        return Rows(parts) if is_array else parts


class Traces(NamedTuple):
    program: Program
    shape: Shape
    looseness: float  # how far the function's own solvers may be off
    is_narrow: bool  # the function, or its trace, is only as precise as float32
    branching: Binding  # the conditions of its `if`s, as far as they are on parameters alone
    counts: bool  # a parameter becomes a whole number, and so may set the length of an array or a loop


def traced(
    function: Callable[..., Any],
    inputs: Inputs,
    count: int,
    shape: Shape | None,
    is_complex: bool,
    rounding: float,
    way: int,
) -> Traces:
    """For points of that `shape`, or of the function's own."""
    r = CurveRecorder(math.prod(shape or [0]), rounding, allows_complex=is_complex)
    name = getattr(function, "__name__", "the function")
    try:
        with np.errstate(all="ignore"):
            result = r.call_model(function, lambda: (inputs.for_tracing(r), *map(r.input, range(count))), way)
            with _named(name):
                shape = result.shape if shape is None else shape
                if not 0 < math.prod(shape) <= MOST_POINTS:
                    raise TraceError(
                        f"its points depend on each other, and there are more than {MOST_POINTS:,} or none."
                    )
                if result.size != math.prod(shape):
                    result = in_shape(result, shape)
                program = r.program(result)
    except Exception as error:
        if is_fatal(error) or (refusal := as_refusal(error, function)) is None:
            raise
        raise refusal from None
    conditions = (r.finish(each) for each in {each.place: each for each in r.branches}.values())
    plain = tuple(
        each for each in conditions if all(step[0] in STEPS or step[0] in ("input", "number", "const") for step in each)
    )
    branching = Binding((), r.numbers, [], (), (), False, branches=plain)
    counts = any(step[0] == "integer" and not r.graph.is_known[k] for k, step in enumerate(r.graph.steps))
    is_narrow = r.graph.has_rounded or r.precision is not np.float64
    return Traces(program, shape, r.looseness, is_narrow, branching, counts)


@contextlib.contextmanager
def _named(name: str) -> Any:
    try:
        yield
    except TraceError as refusal:
        raise TraceError(f"{name} cannot be traced: {refusal}") from None
