"""A user's elementwise function as plain data.

An expression is a tuple of steps, of which the last is the result. A step is an operation's name, as NumPy spells it,
and the places of its operands, or a leaf:

- `("input", k)`: the function's k-th symbolic argument
- `("number", k)` and `("array", k)`: what the function captured. These are passed at run time, so a new value is
  neither stale nor a new kernel.
- `("const", value)`

A complex result is a last step `("complex", real, imag)`. For tables, `("segment", x, start, length)` finds x among
sorted numbers, and `("lookup", place)` reads one.

Truth is 1.0 and falsehood 0.0. No text of the user's is kept.
"""

from collections.abc import Sequence
from typing import Any

Step = tuple[Any, ...]
Expression = tuple[Step, ...]

LEAVES = ("input", "number", "array", "const", "int", "length", "name")  # the last three are those of `curves`


def needed_for(steps: Sequence[Step], last: int) -> list[int]:
    """The places of that step and of all that it is computed from, in order."""
    needed = {last}
    for place in range(last, -1, -1):
        if place in needed and steps[place][0] not in LEAVES:
            needed.update(steps[place][1:])
    return sorted(needed)


def pruned(steps: Sequence[Step], last: int) -> Expression:
    """The expression whose result is that step. Leaves keep their numbers."""
    needed = needed_for(steps, last)
    if len(needed) == last + 1:
        return tuple(steps[: last + 1])
    moved = {old: new for new, old in enumerate(needed)}
    kept = (steps[old] for old in needed)
    return tuple(step if step[0] in LEAVES else (step[0], *(moved[k] for k in step[1:])) for step in kept)
