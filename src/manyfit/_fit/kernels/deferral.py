"""Putting slow fits aside, so that a group need not wait for them.

Teams that share a group iterate until the last has ended. Once few are left, these store their solvers and join a list,
which the next launch packs into full groups. The state is whole, so a fit's bits do not depend on being deferred.
"""

from ... import _lang as lang
from ..._lang import I32, I64, Value, Var
from ..maths.solver import Solver
from .fit_list import append


def _state(solver: Solver) -> list[Var]:
    """Where a team is less than its group, each of its lanes holds everything."""
    vectors, reals, wholes = solver.parts()
    return [variable for vector in (*vectors, reals, wholes) for variable in vector]


def _converted(value: Value, type: lang.Type) -> Value:
    """Between an int32 and a float that keeps all its bits."""
    if value.type.itemsize == type.itemsize:
        return value.bits_as(type)
    return value.to(type)


def resume(solver: Solver, task: Value) -> None:
    state, stored = _state(solver), lang.buffer("saved", solver.cost.value.type)
    with lang.when(lang.scalar("is_resuming", I32) != 0):
        for k, variable in enumerate(state):
            variable.value = _converted(stored[task.to(I64) * len(state) + k], variable.value.type)


class Idleness:
    """A group defers its running fits once its other lanes have idled for as many passes as deferring them costs."""

    def __init__(self) -> None:
        self._idled = Var(0, I32)

    def is_bearable(self, is_running: Value) -> Value:
        """Whether the group should go on."""
        (running,) = lang.Team().sum([is_running.to(I32)])
        self._idled.value += lang.Team().size - running
        may_defer = running <= lang.scalar("stragglers", I32)
        return (running > 0) & ~(may_defer & (self._idled.value >= running * lang.scalar("price", I32)))


def defer(solver: Solver, fit: Value) -> None:
    state, stored = _state(solver), lang.buffer("next_saved", solver.cost.value.type)
    start = append("deferred", fit).to(I64) * len(state)
    for k, variable in enumerate(state):
        stored[start + k] = _converted(variable.value, stored.type)
