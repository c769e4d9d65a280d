"""Running a kernel's Python function and recording what it does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from . import analysis
from .ir import BOOL, LEAVES, Block, Kernel, KernelError, Node, Target, Type

_WRITES = frozenset({"store", "atomic_add", "barrier"})  # each changes its first argument, if it has one

# LLVM's time grows as the square of a function's length: 400 sines that were written out took 80 s to compile.
_MOST_WRITTEN_OUT = 4000  # nodes


class _TooLong(Exception):
    """The kernel is traced again, with calls of the elementary functions instead of copies."""


class Builder:
    """A kernel under construction."""

    def __init__(self, target: Target, lanes: int, calls_routines: bool) -> None:
        self.target = target
        self.calls_routines = calls_routines
        self.lanes = lanes
        self.flush_denormals = False
        self.registers = 0
        self.root = self.block = Block()
        self.leaves: list[Node] = []
        self.scratch: dict[Type, Node] = {}  # the on-chip arrays that all team reductions share
        self._results: dict[tuple[Any, ...], tuple[Block, Any]] = {}
        self._open = {self.root}
        self._known: dict[tuple[Any, ...], Node] = {}
        self._count = self._written_out = 0

    def emit(self, op: str, type: Type = BOOL, args: tuple[Node, ...] = (), attr: Any = None) -> Node:
        for arg in args:
            if arg.block not in self._open:
                raise KernelError("a value is used outside the loop or branch that made it; carry it in a Var")
        self._count += 1
        is_leaf = op in LEAVES
        node = Node(self._count, op, type, args, attr, self.root if is_leaf else self.block)
        (self.leaves if is_leaf else self.block.nodes).append(node)
        return node

    def pure(self, op: str, type: Type, args: tuple[Node, ...] = (), attr: Any = None) -> Node:
        """Emit a node without effects, or find its twin in an enclosing block."""
        key = (op, type, args, repr(attr))  # repr keeps 0.0 and -0.0 apart
        node = self._known.get(key)
        if node is None or node.block not in self._open:
            node = self._known[key] = self.emit(op, type, args, attr)
        return node

    def once(self, key: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        """What `pure` is to a node, for a computation with branches and loops."""
        if key not in self._results or self._results[key][0] not in self._open:
            self._results[key] = self.block, compute()
        return self._results[key][1]

    @contextmanager
    def inside(self, owner: Node) -> Iterator[None]:
        outer = self.block
        self.block = owner.body = Block(outer, owner)
        self._open.add(owner.body)
        try:
            yield
        finally:
            self._open.remove(owner.body)
            self.block = outer

    @contextmanager
    def outside(self, block: Block) -> Iterator[None]:
        """Emit into an enclosing block, ahead of the loop or branch that is open in it."""
        inner, was_open = self.block, self._open
        waiting = [] if block is inner else [block.nodes.pop()]
        self._open = set(was_open)
        while self.block is not block:
            self._open.remove(self.block)
            self.block = self.block.parent or block
        try:
            yield
        finally:
            block.nodes += waiting
            self.block, self._open = inner, was_open

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """All that is emitted is dropped, stores too, but for what goes `outside`."""
        with self.inside(self.emit("if")):
            yield
        self.block.nodes.pop()

    def moved_out(self, node: Node, block: Block) -> Node:
        """The same arithmetic in an enclosing block, where all that it starts from must be known."""
        outer: Block | None = block
        while outer is not None and outer is not node.block:
            outer = outer.parent
        if outer is not None:
            return node
        args = tuple(self.moved_out(arg, block) for arg in node.args)
        with self.outside(block):
            return self.pure(node.op, node.type, args, node.attr)

    @contextmanager
    def writing_out(self) -> Iterator[None]:
        """Round the nodes of one elementary function."""
        before = self._count
        yield
        self._written_out += self._count - before
        if self._written_out > _MOST_WRITTEN_OUT:
            raise _TooLong

    def finish(self) -> Kernel:
        if self.block is not self.root:
            raise KernelError("a traced loop was left by break or return")
        live = analysis.prune(self.root)
        leaves = [leaf for leaf in self.leaves if leaf in live]
        return Kernel(
            lanes=self.lanes,
            body=self.root,
            arguments=tuple(leaf for leaf in leaves if leaf.op in ("scalar", "buffer")),
            arrays=tuple(leaf for leaf in leaves if leaf.op in ("private", "on_chip")),
            written=frozenset(node.args[0] for node in live if node.op in _WRITES and node.args),
            strides=analysis.lane_strides(self.root, leaves),
            flush_denormals=self.flush_denormals,
            registers=self.registers,
        )


_current: ContextVar[Builder] = ContextVar("manyfit_trace")
current = _current.get


def build(body: Callable[..., None], target: Target, lanes: int, *spec: Any) -> Kernel:
    """Build `body(*spec)` for groups of `lanes` lanes, a power of two."""
    if lanes & (lanes - 1) or not 0 < lanes <= target.max_lanes:
        raise KernelError(f"a group cannot have {lanes} lanes on this device")
    try:
        return _record(Builder(target, lanes, False), body, spec)
    except _TooLong:
        return _record(Builder(target, lanes, True), body, spec)


def _record(state: Builder, body: Callable[..., None], spec: tuple[Any, ...]) -> Kernel:
    token = _current.set(state)
    try:
        body(*spec)
    finally:
        _current.reset(token)
    return state.finish()


def target() -> Target:
    return current().target


def limit_registers(count: int) -> None:
    """Tell CUDA how many registers a lane may take, and so how many groups should run at once; 0 leaves it open."""
    current().registers = count


def flush_denormals() -> None:
    """Allow this kernel to round denormal results to zero; some CPUs take a hundred cycles over each."""
    current().flush_denormals = True
