"""The intermediate representation: a tree of blocks of typed nodes, written from the view of one lane.

Types are NumPy dtypes. The operations, by what their `args` hold:

- leaves, which stand in no block: `const`, `scalar` and `buffer` (kernel arguments), `lane`, `group`, `groups`
- arithmetic on values of one type, comparisons, `select`, `cast`, `bitcast`, and `call` (a C maths function); on
  the CPU also `routine`, a function of `maths` that a long kernel holds only once
- `var (initial)`, `get (var)`, `set (var, value)`
- `private` and `on_chip` arrays; `load (array, index)`, `wide (array, index)` with its `part (wide)`,
  `store (array, index, value)`, `atomic_add (array, index, value)`, and the CPU's `prefetch (array, index)`
- `if (condition)` and `loop`, each with a body; `while (condition)` leaves the loop that directly holds it
- collectives: `shuffle (value)`, `any (value)`, `uniform (value)`, `barrier`, and a launch's `barrier (counter)`
- the tensor cores' collective `mma (4 left, 2 right, 4 sums)`, with its `part (mma)`, and their `upper_halves`
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._sizes import round_up

Type = np.dtype[Any]

BOOL: Type = np.dtype(np.bool_)
I8: Type = np.dtype(np.int8)
U8: Type = np.dtype(np.uint8)
U16: Type = np.dtype(np.uint16)
I32: Type = np.dtype(np.int32)
U32: Type = np.dtype(np.uint32)
I64: Type = np.dtype(np.int64)
U64: Type = np.dtype(np.uint64)
F32: Type = np.dtype(np.float32)
F64: Type = np.dtype(np.float64)

LEAVES = frozenset({"const", "scalar", "buffer", "lane", "group", "groups", "private", "on_chip"})
COLLECTIVES = frozenset({"shuffle", "any", "uniform", "barrier", "mma"})
ON_CHIP_ALIGNMENT = 16


class KernelError(Exception):
    """A kernel breaks a rule of the language. This is a fault in manyfit, never in a user's input."""


class Block:
    """Nodes in execution order. `owner` is the `if` or `loop` whose body this is."""

    __slots__ = ("nodes", "owner", "parent")

    def __init__(self, parent: Block | None = None, owner: Node | None = None) -> None:
        self.nodes: list[Node] = []
        self.parent = parent
        self.owner = owner

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            if node.body is not None:
                yield from node.body.walk()


class Node:
    __slots__ = ("args", "attr", "block", "body", "id", "op", "type")

    def __init__(self, id: int, op: str, type: Type, args: tuple[Node, ...], attr: Any, block: Block) -> None:
        self.id = id
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.block = block
        self.body: Block | None = None


@dataclass(frozen=True, eq=False)
class Target:
    """What kernels and plans may know about a device."""

    is_cpu: bool  # a group is one SIMD vector
    max_lanes: int  # of a group
    shuffle_width: int  # this many neighbouring lanes exchange values without memory
    on_chip_bytes: int  # of a group
    units: int  # multiprocessors; a constant on the CPU, where results must not depend on the thread count
    has_float64: bool = True
    vector_bytes: int = 0  # of a CPU's registers
    has_launch_barrier: bool = False  # see `launch_barrier`
    has_tensor_cores: bool = False  # on which three TF32 products are faster than one in float32; see `fragments`


@dataclass(frozen=True, eq=False)
class Kernel:
    """A traced kernel, ready for a back end."""

    lanes: int
    body: Block
    arguments: tuple[Node, ...]  # `attr` is the name under which a launch passes each
    arrays: tuple[Node, ...]  # `attr` is the length; None for the on-chip array that a launch sizes
    written: frozenset[Node]
    strides: dict[Node, int | None]  # see `analysis.lane_strides`
    flush_denormals: bool
    registers: int = 0  # see `limit_registers`

    @property
    def has_launch_barrier(self) -> bool:
        return any(node.op == "barrier" and node.args for node in self.body.walk())

    def on_chip_offsets(self) -> tuple[dict[Node, int], int]:
        """Where each on-chip array starts, in bytes, and the size of all but the one that a launch sizes."""
        offsets, size = {}, 0
        for array in sorted((a for a in self.arrays if a.op == "on_chip"), key=lambda a: a.attr is None):
            offsets[array] = size
            size += round_up((array.attr or 0) * array.type.itemsize, ON_CHIP_ALIGNMENT)
        return offsets, size
