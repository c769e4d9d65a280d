"""Loops that carry values, with their tangents, from turn to turn."""

from collections.abc import Sequence
from typing import Any

from ... import _lang as lang
from ..._lang import I32, Value, Var
from .evaluator import Evaluator
from .memories import Dual, Memory, Stored
from .steps import entries_of, name_of


class Number:
    """A `Dual` in variables."""

    def __init__(self, initial: Dual, keys: Sequence[int]) -> None:
        self._keys, self._variables = keys, [Var(number) for number in initial.numbers(keys)]

    def get(self) -> Dual:
        return Dual.of([variable.value for variable in self._variables], self._keys)

    def set(self, dual: Dual) -> None:
        for variable, number in zip(self._variables, dual.numbers(self._keys), strict=True):
            variable.value = number


class _Curve:
    def __init__(self, memory: Stored, initial: Memory) -> None:
        self._memory = memory
        self.set(initial)

    def get(self) -> Memory:
        return self._memory

    def set(self, other: Memory) -> None:
        for place in lang.count(0, self._memory.size):
            self._memory.store(place, other.load(place).numbers(self._memory.terms))


class _Turns:
    """Making it sets the states to their initial values."""

    def __init__(self, e: Evaluator, place: int) -> None:
        self._e, self._turn, steps = e, e.steps[place][1], e.steps
        self.count = e.value(steps[self._turn][2])
        self.states: dict[int, Any] = {}
        self._following: dict[int, int] = {}
        self._records: list[tuple[Any, int, Sequence[int]]] = []
        self._kept: dict[int, Any] = {}
        for entry in entries_of(steps[place]):
            (kind, *operands), name = steps[entry], name_of(steps, entry)
            keys = e.keys(place, name)
            if kind == "carry":
                state, initial, self._following[state] = operands
                if steps[state][0] == "state":
                    kept: Any = Number(e.get(initial), keys)
                else:
                    kept = _Curve(e.with_channels_for(entry, steps[state][1], keys), e.get(initial))
                self.states[state] = kept
            elif steps[place][0] == "stream":
                self._records.append((kept := Number(Dual(lang.constant(0, e.type), {}), keys), operands[2], ()))
            else:
                self._records.append((kept := e.with_channels_for(entry, operands[1], keys), operands[2], operands[3:]))
                self.count = lang.minimum(self.count, kept.lengths[0])
            self._kept[name] = kept

    def take(self, index: Value) -> None:
        e = self._e
        with e.binding({self._turn: index, **{state: kept.get() for state, kept in self.states.items()}}):
            for kept, value, turns in self._records:
                if isinstance(kept, Number):
                    kept.set(e.get(value))
                    continue
                for rest in e.each_turn(turns, kept.lengths[1:]):
                    kept.store(kept.flat([index, *rest]), e.get(value).numbers(kept.terms))
            following = [e.get(self._following[state]) for state in self.states]  # all, before a curve changes
            for kept, new in zip(self.states.values(), following, strict=True):
                kept.set(new)

    def results(self) -> dict[int, Any]:
        return {name: kept if isinstance(kept, Memory) else kept.get() for name, kept in self._kept.items()}


def run_loop(e: Evaluator, place: int) -> dict[int, Any]:
    turns = _Turns(e, place)
    halted = turns.states.get(e.steps[place][2])
    for index in lang.count(0, turns.count, go_on=halted and (lambda: halted.get().value == 0)):
        turns.take(index)
    return turns.results()


def run_stream(e: Evaluator, place: int) -> dict[int, Any]:
    """Up to this point's turn. A lane must visit its points in rising order."""
    if place not in e.kept:
        with e.outside():
            e.kept[place] = _Turns(e, place), Var(0, I32)
    (turns, taken), index = e.kept[place], e.steps[place][2]
    last, (kind, *operands) = e.value(index), e.steps[index]
    lags = kind == "affine" and e.steps[operands[0]][0] == "int" and e.steps[operands[0]][1] < 0
    if e.settings.is_in_order and kind == "turn" and operands[1] == e.steps[e.steps[place][1]][2]:
        turns.take(last)
    elif e.settings.is_in_order and (lags or kind == "turn"):
        with lang.when((last >= 0) & (last < turns.count)):
            turns.take(last)
    else:
        stop = lang.minimum(last + 1, turns.count)
        for turn in lang.count(taken.value, stop):
            turns.take(turn)
        taken.value = lang.maximum(taken.value, stop)
    return turns.results()
