"""Teams: neighbouring lanes of a group that own one problem together.

Every lane of the group must reach a collective, so tracing refuses one under a condition that may differ between lanes.
Teams that share a group therefore loop until all of them are done (`Team.anyone`).
"""

import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .builder import current
from .control import Var, count, when
from .ir import I32, KernelError, Type
from .memory import Array, on_chip
from .values import Operand, Value, constant, group, groups, lane, maximum, select

Combine = Callable[[list[Value], list[Value]], Sequence[Value]]

SCRATCH_BYTES = 8192  # at most, of each type, for reductions through on-chip memory
_RADIX = 16


def _collective(op: str, value: Value, attr: int | None = None) -> Value:
    return Value(current().emit(op, value.type, (value.node,), attr))


def barrier() -> None:
    """Wait for the whole group. What its lanes stored before, on chip or in device memory, all can load after."""
    current().emit("barrier")


def launch_barrier(counter: Array) -> None:
    """`barrier` for all groups of the launch, which keep what they hold on chip. Only some targets have it.

    The launch must have no more groups than the target has units. `counter` is a `Queue.counter`, as uint32.
    """
    if not current().target.has_launch_barrier:
        raise KernelError("this device has no barrier between groups; launch each phase on its own")
    current().emit("barrier", args=(counter._node,))


def any_lane(condition: Value) -> Value:
    """Whether `condition` holds in some lane of the group; a uniform value."""
    return _collective("any", condition)


def uniform(value: Value) -> Value:
    """Promise that all lanes of the group hold the same `value`."""
    return _collective("uniform", value)


class Team:
    """This lane's team of `size` lanes, a power of two; the whole group by default."""

    def __init__(self, size: int | None = None) -> None:
        lanes = current().lanes
        self.size = size or lanes
        if lanes % self.size:
            raise KernelError(f"teams of {size} do not divide a group of {lanes}")
        self.per_group = lanes // self.size
        is_whole = self.per_group == 1
        self.lane = lane() if is_whole else lane() & (self.size - 1)
        self.place = constant(0, I32) if is_whole else lane() >> (self.size.bit_length() - 1)  # within the group
        self.is_leader = self.lane == 0

    def share(self, stop: Operand, start: Operand = 0) -> Iterator[Value]:
        """Loop over `range(start, stop)`, each index in one lane. No collective may stand in the body."""
        return count(self.lane + start, stop, self.size)

    def problems(
        self, start: Value, stop: Value, go_on: Callable[[], Value] | None = None
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over `range(start, stop)`, each index in one team of the launch; collectives may stand in the body.

        Yields the index and whether it is real: the last group's spare teams repeat the last index.
        `go_on` is as for `count`.
        """
        own = start + group().to(start.type) * self.per_group
        for first in count(own, stop, groups() * self.per_group, go_on=go_on):
            index = first + self.place
            real = index < stop
            yield select(real, index, stop - 1), real

    def anyone(self, condition: Value) -> Value:
        """A loop condition that keeps this team, and those that must move with it, going while `condition` holds."""
        return condition if self.size == 1 and not current().target.is_cpu else any_lane(condition)

    def barrier(self) -> None:
        if self.size > 1:
            barrier()

    def sum(self, values: Sequence[Value]) -> list[Value]:
        """Each value summed over the team, in a fixed order."""
        return self.reduce_each(values, operator.add)

    def max(self, value: Value) -> Value:
        return self.reduce_each([value], maximum)[0]

    def any(self, condition: Value) -> Value:
        return any_lane(condition) if self.per_group == 1 else self.max(condition.to(I32)) != 0

    def broadcast(self, value: Value, source: Operand) -> Value:
        """The `value` of the team's lane `source`."""
        bits = value.bits_as(np.dtype(f"u{value.type.itemsize}"))
        return self.reduce_each([select(self.lane == source, bits, 0)], operator.or_)[0].bits_as(value.type)

    def reduce_each(self, values: Sequence[Value], op: Callable[[Value, Value], Value]) -> list[Value]:
        """Reduce unrelated values, as many at a time as the scratch memory holds."""
        at_once = max(1, SCRATCH_BYTES // (self._scratch_rows() * max(value.type.itemsize for value in values)))
        result: list[Value] = []
        for first in range(0, len(values), at_once):
            result += self.reduce(values[first : first + at_once], lambda a, b: list(map(op, a, b)))
        return result

    def reduce(self, values: Sequence[Value], combine: Combine) -> list[Value]:
        """Reduce one record of 32-bit or 64-bit values over the team; every lane gets the result.

        `combine(a, b)` must equal `combine(b, a)` bit for bit, or the lanes will disagree.
        """
        record = list(values)
        done = min(self.size, current().target.shuffle_width)
        for bit in range(done.bit_length() - 1):
            record = list(combine(record, [_collective("shuffle", value, 1 << bit) for value in record]))
        while done < self.size:
            radix = min(_RADIX, self.size // done)
            record = self._reduce_on_chip(record, combine, done, radix)
            done *= radix
        return [uniform(value) for value in record] if self.per_group == 1 else record

    def _reduce_on_chip(self, record: list[Value], combine: Combine, done: int, radix: int) -> list[Value]:
        """Runs of `done` lanes agree already; combine `radix` such runs."""
        rows = self._scratch_rows()
        used: dict[Type, int] = {}
        places = []
        for value in record:
            start = used.get(value.type, 0)
            used[value.type] = start + rows
            places.append((_scratch(value.type, start + rows), start))
        run = lane() >> (done.bit_length() - 1)
        with when((lane() & (done - 1)) == 0):
            for value, (array, start) in zip(record, places, strict=True):
                array[run + start] = value
        barrier()
        first = run & -radix
        totals = [Var(array[first + start]) for array, start in places]
        for k in count(1, radix):
            others = [array[first + k + start] for array, start in places]
            for total, value in zip(totals, combine([total.value for total in totals], others), strict=True):
                total.value = value
        barrier()
        return [total.value for total in totals]

    @staticmethod
    def _scratch_rows() -> int:
        return max(1, current().lanes // current().target.shuffle_width)


def _scratch(type: Type, length: int) -> Array:
    shared = current().scratch
    if type not in shared:
        shared[type] = on_chip(type, length)._node
    shared[type].attr = max(shared[type].attr, length)
    return Array(shared[type])
