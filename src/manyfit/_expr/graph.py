"""A user's elementwise function as plain data, and its value in a kernel or in NumPy.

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

from __future__ import annotations

from typing import Any

Step = tuple[Any, ...]
Expression = tuple[Step, ...]

LEAVES = ("input", "number", "array", "const")
