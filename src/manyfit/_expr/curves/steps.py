"""The steps that an expression of a whole curve has beside the elementwise ones.

An array is a function of its indices, so every step is one number, or a *memory* that `load` reads. Operands are places
of other steps, as ever. The leaves are `("int", value)`, `("length", k)` for an integer that is passed at run time, and
`("name", k)`, which tells variables apart.

Variables:

- `("axis", k, count)`: the position along the k-th axis from the last. Only the tracer sees these.
- `("turn", name, count)`: an integer that a binder takes from 0 up to `count`
- `("state", name)` and `("curve", shape, name)`: a number and a memory that a loop carries

Integers: `("affine", constant, factor, term, factor, term, …)`, and those in `INTEGERS`. `("real", i)` converts one,
`("below", i)` is whether it is negative, and `("zero", i)` whether it is zero.

Memories, whose first operand is a `("shape", *lengths)`. `("load", memory, *indices)` reads one, and
`("search", memory, x)` counts its sorted entries that are not above x.

- `("table", shape, offset)`: captured numbers; `("column", shape, k)`: one of a fit's own inputs
- `("listed", shape, *values)`
- `("stored", shape, value, *turns)`; and `"cached"`, which may as well be computed where it is read
- `("convolution", shape, a, b, first)`: from that output on. `b` has `PADDING` zeros on each side.
- `("history", shape, loop, name)`: what a loop recorded at each turn, or the memory that it carried, at its end

Loops, of which `("final", loop, name)` is a carried number at the end:

- `("loop", turn, halted, *entries)` runs while `halted`, a state or a constant, is zero. An entry is
  `("carry", state, initial, next)` or `("record", name, shape, value, *turns)`.
- `("stream", turn, index, *entries)` is a loop that the sweep over the points takes along, up to the turn `index`.
  There, `final` is a record's latest value.
- `("ode", turn, time, clock, start, tolerance, longest_step, *entries)` records its states at each turn's time. An
  entry is `("rate", state, initial, rate, absolute_tolerance)`.

`("derivative", state, at, value)` is one by that state, `("detached", value)` has none, and `("epsilon",)` is the
rounding of the kernel's type. The last step is `("points", value, turn)`.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..graph import LEAVES, Expression, Step
from ..operations import STEPS

PADDING = 40
LARGEST_INTEGER = 2**24  # that a real number is turned into; sums and products may reach 64 times as far
MOST_ARGUMENTS = 40  # numbers, and lengths, that a kernel is given beside its table

VARIABLES = frozenset({"axis", "turn", "state", "curve"})
LOOPS = frozenset({"loop", "stream", "ode"})
INTEGERS = frozenset(
    "int length axis turn affine product quotient modulo least most choice wrapped clamp integer search".split()
)


class Program(NamedTuple):
    """An expression, and what its kernels are given at run time."""

    expression: Expression
    numbers: int  # how many, with which the table begins
    lengths: tuple[int, ...]
    table: np.ndarray
    points: int
    work: float  # operations for the whole curve's values, roughly
    tolerance: float  # the loosest relative one of its solvers; zero if it has none

    def lengths_of(self, shape: int) -> list[int]:
        steps = (self.expression[k] for k in self.expression[shape][1:])
        return [self.lengths[k] if name == "length" else k for name, k in steps]


def entries_of(loop: Step) -> Step:
    return loop[7:] if loop[0] == "ode" else loop[3:]


def name_of(steps: Sequence[Step], entry: int) -> int:
    first = steps[entry][1]
    return first if steps[entry][0] == "record" else steps[first][-1]


def bound_by(steps: Sequence[Step], step: Step) -> Sequence[int]:
    """The variables to which it gives values."""
    if step[0] in LOOPS:
        states = [steps[entry][1] for entry in entries_of(step) if steps[entry][0] != "record"]
        return [step[1], *states, *step[3 : 3 + (step[0] == "ode")]]
    where = {"stored": slice(3, None), "cached": slice(3, None), "record": slice(4, None), "points": slice(2, None)}
    return step[1:2] if step[0] == "derivative" else step[where.get(step[0], slice(0))]


def free_in(steps: Sequence[Step], free: Sequence[frozenset[int]], place: int) -> frozenset[int]:
    """The variables on which a step depends, given those of the steps before it."""
    step = steps[place]
    if step[0] in LEAVES:
        return frozenset()
    found = frozenset().union(*[free[k] for k in step[1:]])
    if step[0] in VARIABLES:
        return found | {place}
    return found if step[0] in STEPS else found.difference(bound_by(steps, step))


class Dependencies(NamedTuple):
    free: list[frozenset[int]]
    # The parameters and states by which each step has a slope; and the same for each name of each loop.
    sources: list[frozenset[int]]
    of_loops: dict[tuple[int, int], frozenset[int]]


@functools.lru_cache(64)
def dependencies(expression: Expression) -> Dependencies:
    free, sources, of_loops = found = Dependencies([], [], {})
    for place, step in enumerate(expression):
        name, *operands = step
        free.append(free_in(expression, free, place))
        if name in LOOPS:
            of_loops |= {(place, key): each for key, each in _through_loop(expression, step, sources).items()}
        if name in ("input", "state", "curve"):
            sources.append(frozenset({place}))
        elif name in ("final", "history"):
            sources.append(of_loops[operands[-2], operands[-1]])
        elif name in LEAVES or name in INTEGERS or name in ("derivative", "detached"):
            sources.append(frozenset())
        else:
            if name in STEPS and name != "complex":
                pairs = zip(operands, STEPS[name].slopes, strict=True)
                operands = operands[1:] if name == "where" else [k for k, slope in pairs if slope]
            sources.append(frozenset().union(*[sources[k] for k in operands]))
    return found


def _through_loop(steps: Expression, loop: Step, sources: list[frozenset[int]]) -> dict[int, frozenset[int]]:
    entries, bound = entries_of(loop), frozenset(bound_by(steps, loop))
    timed = sources[loop[2]] | sources[loop[4]] if loop[0] == "ode" else frozenset()
    direct = {steps[entry][1]: sources[entry] | timed for entry in entries}
    found = {}
    for entry in entries:
        reached, size = sources[entry] | timed, -1
        while size < len(reached):
            size, reached = len(reached), reached.union(*[direct[k] for k in reached if k in direct])
        found[name_of(steps, entry)] = reached - bound
    return found
