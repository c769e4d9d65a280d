"""Variables, branches and loops. Lanes for which a condition is false sit the block out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .builder import current
from .ir import BOOL, I32, KernelError, Type
from .values import Operand, Value, as_value, constant


class Var:
    """A value that changes. It is the only way to carry one out of a branch or round a loop."""

    __slots__ = ("_node",)

    def __init__(self, initial: Operand, type: Type | None = None) -> None:
        if type is None:
            assert isinstance(initial, Value), "a variable that starts from a Python number needs a type"
            type = initial.type
        self._node = current().emit("var", type, (as_value(initial, type).node,))

    @property
    def value(self) -> Value:
        return Value(current().emit("get", self._node.type, (self._node,)))

    @value.setter
    def value(self, new: Operand) -> None:
        current().emit("set", args=(self._node, as_value(new, self._node.type).node))


@contextmanager
def when(condition: Value, *, rare: bool = False) -> Iterator[None]:
    builder = current()
    if condition.is_constant(True):
        yield
    else:
        with builder.inside(builder.emit("if", args=(as_value(condition, BOOL).node,), attr=rare)):
            yield


@contextmanager
def loop(*, unroll: int = 1, is_pure: bool = False) -> Iterator[Callable[[Value], None]]:
    """Repeat the block. It yields `go_on_if(condition)`, to be called once, anywhere at the block's top level.

    A loop that `is_pure` waits for nothing, so it is dropped if nothing uses what it computes.
    """
    builder = current()
    node = builder.emit("loop", attr=unroll)
    exits = []

    def go_on_if(condition: Value) -> None:
        exits.append(builder.emit("while", args=(as_value(condition, BOOL).node,), attr="pure" if is_pure else None))

    with builder.inside(node):
        yield go_on_if
    if len(exits) != 1 or exits[0].block is not node.body:
        raise KernelError("a loop needs exactly one exit, at its top level")


def count(
    start: Operand, stop: Operand, step: Operand = 1, *, unroll: int = 1, go_on: Callable[[], Value] | None = None
) -> Iterator[Value]:
    """`for i in count(start, stop, step)` is a loop in the kernel; its Python body runs once. Steps are positive.

    It ends early when `go_on()` is false before a turn.
    """
    types = [bound.type for bound in (start, stop, step) if isinstance(bound, Value)]
    type = max(types, key=lambda each: each.itemsize, default=I32)
    counter = Var(start if isinstance(start, Value) else constant(start, type), type)
    counter._node.attr = "counter"
    with loop(unroll=unroll) as go_on_if:
        index = counter.value
        go_on_if(index < stop if go_on is None else (index < stop) & go_on())
        yield index
        counter.value = index + step
