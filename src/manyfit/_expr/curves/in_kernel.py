"""A whole curve in a kernel: its points' values and derivatives, and what a launch must give it."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ... import _lang as lang
from ..._lang import F64, I32, Value
from ..._lang.builder import current
from ..graph import Expression
from .convolution import convolve
from .evaluator import Evaluator, Settings
from .loops import run_loop, run_stream
from .memories import Room
from .ode import integrate
from .steps import MOST_ARGUMENTS, Program

_RULES = {"loop": run_loop, "stream": run_stream, "ode": integrate, "convolution": convolve}
_ANY_DEVICE = lang.Target(is_cpu=False, max_lanes=1024, shuffle_width=1, on_chip_bytes=0, units=1)


class CurveInKernel:
    """Make it outside the loop over points, where it computes all that depends on no point; call `at` inside.

    The derivative by parameter j is `factors[j]` times the j-th part that `at` returns.
    """

    def __init__(
        self,
        expression: Expression,
        settings: Settings,
        parameters: Sequence[Value],
        free: Collection[int],
        column: Callable[[int, Value], Value],
    ) -> None:
        self._e = e = Evaluator(expression, settings, parameters, free, column, _RULES)
        _, result, self._turn = expression[-1]
        self._results = expression[result][1:] if expression[result][0] == "complex" else (result,)
        self._size, one = len(parameters), lang.constant(1, settings.type)
        for place, step in enumerate(expression):  # in order, which keeps the recursion shallow
            is_whole = step[0] in ("stored", "final", "history", "convolution") and not e.dependencies.free[place]
            if is_whole or e.is_shared(place):
                e.get(place)
        with current().dry_run(), e.binding({self._turn: lang.scalar("any", I32)}):
            tangents = [e.get(place).tangents for place in self._results]
            found = {j: e.per_fit(each.factor) for j, each in tangents[0].items()} if len(tangents) == 1 else {}
            self.factors = [found.get(j, one) for j in range(self._size)]
            self._form = [[value, *parts] for value, parts in self._components()]

    def stand_ins(self) -> list[tuple[Value, list[Value]]]:
        """Constants where `at` gives them, and else values that nothing can fold. It advances no loop."""
        lines = [
            [x if x.node.op == "const" else lang.no_fuse(lang.constant(k, x.type)) for k, x in enumerate(line)]
            for line in self._form
        ]
        return [(value, parts) for value, *parts in lines]

    @property
    def rooms(self) -> tuple[Room, ...]:
        return tuple(self._e.rooms.values())

    def at(self, point: Value) -> list[tuple[Value, list[Value]]]:
        """The value and the parts at the point with that number; a complex result has two of each."""
        with self._e.binding({self._turn: point}):
            return self._components()

    def _components(self) -> list[tuple[Value, list[Value]]]:
        e, keys = self._e, range(self._size)
        duals = list(map(e.get, self._results))
        if len(duals) > 1:
            return [(dual.value, dual.numbers(keys)[1:]) for dual in duals]
        (value, tangents), zero = duals[0], lang.constant(0, e.type)
        assert all(e.per_fit(each.factor).node is self.factors[j].node for j, each in tangents.items())
        return [(value, [tangents[j].part if j in tangents else zero for j in keys])]


@functools.lru_cache(256)
def _rooms(expression: Expression, settings: Settings, size: int, free: tuple[int, ...]) -> tuple[Room, ...]:
    found: list[Room] = []

    def dry_run() -> None:
        parameters = [lang.scalar(f"any{j}", settings.type) for j in range(size)]
        found.extend(CurveInKernel(expression, settings, parameters, free, lambda _, i: i.to(settings.type)).rooms)

    lang.build(dry_run, _ANY_DEVICE, settings.team)
    return tuple(found)


def scratch_length(program: Program, settings: Settings, size: int, free: tuple[int, ...]) -> int:
    """How many numbers a lane stores, for `size` parameters."""
    rooms = _rooms(program.expression, settings._replace(type=F64), size, free)
    return sum(room.length(math.prod(program.lengths_of(room.shape))) for room in rooms)


def arguments_of(program: Program, type: np.dtype, place: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """For kernels that compute in `type`. `place` brings an array to their device."""
    with np.errstate(over="ignore"):
        table = program.table.astype(type, copy=False)
    numbers = table[: min(program.numbers, MOST_ARGUMENTS)].tolist()
    args: dict[str, Any] = {f"curve_length{k}_{I32}": length for k, length in enumerate(program.lengths)}
    args |= {f"curve_number{k}_{type}": number for k, number in enumerate(numbers)}
    return args | ({f"curve_table_{type}": place(table)} if table.size else {})
