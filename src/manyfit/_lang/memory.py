"""Arrays in device memory, on chip, and private to a lane. No index is checked."""

from .builder import current
from .control import Var, when
from .ir import I32, I64, U32, KernelError, Node, Type
from .values import Operand, Value, apply, as_value, constant


class Array:
    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def type(self) -> Type:
        return self._node.type

    def _place(self, index: Operand) -> tuple[Node, Node]:
        index = index if isinstance(index, Value) else constant(index, I32)
        if index.type not in (I32, I64):
            raise KernelError(f"an index must be int32 or int64, not {index.type}")
        return self._node, index.node

    def __getitem__(self, index: Operand) -> Value:
        return Value(current().emit("load", self.type, self._place(index)))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        current().emit("store", args=(*self._place(index), as_value(value, self.type).node))

    def store_volatile(self, index: Operand, value: Operand) -> None:
        """A store that other groups may wait for, where there is a `launch_barrier`. It orders nothing."""
        current().emit("store", args=(*self._place(index), as_value(value, self.type).node), attr="volatile")

    def load_volatile(self, index: Operand) -> Value:
        """A load that no cache answers, so that a loop round it will see what another group stores."""
        return Value(current().emit("load", self.type, self._place(index), "volatile"))

    def get(self, index: Operand, where: Value, otherwise: Operand = 0) -> Value:
        """Load only in the lanes `where` says."""
        result = Var(otherwise, self.type)
        with when(where):
            result.value = self[index]
        return result.value

    def wide(self, index: Operand, count: int) -> list[Value]:
        """Load 2, 4, 8 or 16 neighbours at once: 16 bytes at most, from an address that is a multiple of their size."""
        if count == 1:
            return [self[index]]
        whole = Value(current().emit("wide", self.type, self._place(index), count))
        return [apply("part", self.type, whole, attr=k) for k in range(count)]

    def words(self, index: Operand, count: int) -> list[Value]:
        """`wide` for an array of bytes, of which it makes 1, 2 or 4 little-endian uint32."""
        if count == 1 or current().target.is_cpu:
            parts = [part.to(U32) << 8 * (k % 4) for k, part in enumerate(self.wide(index, 4 * count))]
            return [parts[k] | parts[k + 1] | parts[k + 2] | parts[k + 3] for k in range(0, len(parts), 4)]
        whole = Value(current().emit("wide", U32, self._place(index), count))
        return [apply("part", U32, whole, attr=k) for k in range(count)]

    def prefetch(self, index: Operand) -> None:
        """Ask a CPU for the cache line of lane 0's element, which need not exist. A GPU has other lanes to run."""
        if current().target.is_cpu:
            current().emit("prefetch", args=self._place(index))

    def atomic_add(self, index: Operand, value: Operand) -> Value:
        """Add to a 32-bit integer and return what it held. There is no such thing for floats: they would not repeat."""
        if self.type.kind not in "iu" or self.type.itemsize != 4:
            raise KernelError(f"atomic_add needs 32-bit integers, not {self.type}")
        return Value(current().emit("atomic_add", self.type, (*self._place(index), as_value(value, self.type).node)))


def buffer(name: str, type: Type) -> Array:
    """The device memory that a launch passes as `name`. A buffer that is written overlaps no other."""
    return Array(current().pure("buffer", type, (), name))


def on_chip(type: Type, length: int | None) -> Array:
    """An uninitialised array that a group shares. One per kernel may have no length: the launch gives its size."""
    return Array(current().emit("on_chip", type, (), length))


def private(type: Type, length: int) -> Array:
    """An uninitialised array of this lane's own. On a GPU it is slow unless every index is a constant."""
    return Array(current().emit("private", type, (), length))
