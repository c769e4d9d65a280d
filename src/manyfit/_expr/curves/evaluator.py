"""The values and derivatives of a whole curve's steps in a kernel.

A step is computed when it is first needed, but in the outermost loop that binds one of its variables. So what depends
on no variable, stored curves included, is computed once a pass.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _lang as lang
from ..._lang import I32, Value, Var, select
from ..._lang.builder import current
from ..._lang.ir import Block
from ..derivative import ChainRule, Tangent
from ..graph import LEAVES, Expression
from ..operations import STEPS
from . import integers
from .memories import Dual, Memory, Room, Stored
from .steps import LOOPS, MOST_ARGUMENTS, dependencies


class Settings(NamedTuple):
    """How a kernel evaluates an expression."""

    type: lang.Type
    team: int = 1  # lanes that share a fit's points
    may_be_stiff: bool = False

    @property
    def is_in_order(self) -> bool:
        """Whether a lane visits every point of its fit, in turn."""
        return self.team == 1


class _Scope(NamedTuple):
    block: Block
    bound: frozenset[int]
    known: dict[int, Any]


class Evaluator(ChainRule):
    """`get` gives a `Dual`, a `Memory`, or a loop's results by name. Derivatives are by the `free` parameters."""

    def __init__(
        self,
        expression: Expression,
        settings: Settings,
        parameters: Sequence[Value],
        free: Collection[int],
        column: Callable[[int, Value], Value],
        rules: Mapping[str, Callable[["Evaluator", int], Any]],
    ) -> None:
        """`column(k, point)` reads a fit's own input. `rules` compute the steps that this class does not know."""
        super().__init__(expression, settings.type, list(free), ())
        self.steps, self.settings, self.type = expression, settings, settings.type
        self._parameters, self._read, self._rules = parameters, column, rules
        self.dependencies = dependencies(expression)
        self._varies = [bool(variables) for variables in self.dependencies.free]
        self._scopes = [_Scope(current().block, frozenset(), {})]
        self.rooms: dict[tuple[int, int], Room] = {}
        self._has_loops = any(step[0] in LOOPS for step in expression)
        self.kept: dict[int, Any] = {}  # what a rule carries from point to point

    def _depth(self, place: int) -> int:
        free = self.dependencies.free[place]
        return next((k for k in range(len(self._scopes) - 1, 0, -1) if not free.isdisjoint(self._scopes[k].bound)), 0)

    @contextlib.contextmanager
    def outside(self, depth: int = 0) -> Iterator[None]:
        """By default, of all loops."""
        scopes, self._scopes = self._scopes, self._scopes[: depth + 1]
        with current().outside(scopes[depth].block):
            yield
        self._scopes = scopes

    @contextlib.contextmanager
    def binding(self, values: Mapping[int, Any]) -> Iterator[None]:
        """A plain value stands for a `Dual` without tangents."""
        known = {place: Dual(each, {}) if isinstance(each, Value) else each for place, each in values.items()}
        self._scopes.append(_Scope(current().block, frozenset(values), known))
        yield
        self._scopes.pop()

    def get(self, place: int) -> Any:
        pending = [place]
        while pending:
            depth = self._depth(top := pending[-1])
            if top not in (known := self._scopes[depth].known):
                name, *operands = self.steps[top]
                is_plain = name in STEPS or name in integers.IN_KERNEL
                if missing := [k for k in operands if is_plain and k not in self._scopes[self._depth(k)].known]:
                    pending += reversed(missing)
                    continue
                with self.outside(depth):
                    known[top] = self._computed(top)
            pending.pop()
        return self._scopes[self._depth(place)].known[place]

    def value(self, place: int) -> Value:
        return self.get(place).value

    def lengths(self, shape: int) -> list[Value]:
        return [self.value(k) for k in self.steps[shape][1:]]

    def keys(self, loop: int, name: int) -> list[int]:
        """The derivatives that one of a loop's results has."""
        sources = map(self.get, sorted(self.dependencies.of_loops[loop, name]))
        return sorted({key for each in sources for key in (each.tangents if isinstance(each, Dual) else each.terms)})

    def per_fit(self, factor: Value) -> Value:
        """A tangent's factor, for use after the loops in which it came up."""
        return Value(current().moved_out(factor.node, self._scopes[0].block))

    def allocate(self, owner: int, shape: int, channels: int, spare: int = 0, team: int = 1) -> Stored:
        """All copies of a step have the same room, since each is used up before the next is computed."""
        self.rooms.setdefault((owner, channels), Room(shape, channels, spare, team))
        with self.outside():
            offset = lang.constant(0, I32)
            for room in list(self.rooms.values())[: list(self.rooms).index((owner, channels))]:
                offset += room.length(functools.reduce(operator.mul, self.lengths(room.shape)))
        return Stored(self.type, self.lengths(shape), self.rooms[owner, channels], offset)

    def with_channels_for(self, owner: int, shape: int, keys: Sequence[int]) -> Stored:
        """To store `Dual.numbers(keys)`."""
        memory = self.allocate(owner, shape, 1 + len(keys))
        memory.terms = {key: [(self._one, channel)] for channel, key in enumerate(keys, 1)}
        return memory

    def each_turn(self, turns: Sequence[int], lengths: Sequence[Value]) -> Iterator[list[Value]]:
        """Nested loops, in which those variables are bound."""
        if not turns:
            yield []
            return
        for index in lang.count(0, lang.minimum(self.value(self.steps[turns[0]][2]), lengths[0])):
            with self.binding({turns[0]: index}):
                for rest in self.each_turn(turns[1:], lengths[1:]):
                    yield [index, *rest]

    def _each_shared_turn(self, turns: Sequence[int], lengths: Sequence[Value]) -> Iterator[list[Value]]:
        """As `each_turn`, but each in one lane of the team. All may then read what was stored in any."""
        team = lang.Team(self.settings.team)
        team.barrier()
        for rest in team.share(functools.reduce(operator.mul, lengths)):
            indices = []
            for length in reversed(lengths[1:]):
                rest, index = rest // length, rest % length
                indices.insert(0, index)
            with self.binding(dict(zip(turns, indices := [rest, *indices], strict=True))):
                yield indices
        team.barrier()

    def is_shared(self, place: int) -> bool:
        """Whether the team fills that cache together, once a pass."""
        is_plain = self.steps[place][0] == "cached" and not (self._has_loops or self.dependencies.free[place])
        return is_plain and self.settings.team > 1

    def _computed(self, place: int) -> Any:
        name, *operands = self.steps[place]
        if name in self._rules:
            return self._rules[name](self, place)
        if name in integers.IN_KERNEL:
            return Dual(integers.IN_KERNEL[name](*map(self.value, operands)), {})
        if name in STEPS:
            for k in operands:
                self._values[k], self._tangents[k] = self.get(k)
            self._step(place)
            return Dual(self._values[place], self._tangents[place])
        return self._leaf(name, *operands) if name in LEAVES else getattr(self, f"_{name}")(place, *operands)

    def _leaf(self, name: str, k: Any) -> Dual:
        if name == "input":
            tangents = {k: Tangent(self._one, self._one)} if k in self._order else {}
            return Dual(self._parameters[k].to(self.type), tangents)
        if name == "number" and k >= MOST_ARGUMENTS:
            return Dual(lang.buffer(f"curve_table_{self.type}", self.type)[k], {})
        type = I32 if name in ("int", "length") else self.type
        is_given = name in ("length", "number")
        return Dual(lang.scalar(f"curve_{name}{k}_{type}", type) if is_given else lang.constant(k, type), {})

    def _real(self, _: int, integer: int) -> Dual:
        return Dual(self.value(integer).to(self.type), {})

    def _below(self, _: int, integer: int) -> Dual:
        return Dual(select(self.value(integer) < 0, self._one, 0), {})

    def _zero(self, _: int, integer: int) -> Dual:
        return Dual(select(self.value(integer) == 0, self._one, 0), {})

    def _epsilon(self, _: int) -> Dual:
        return Dual(lang.constant(float(np.finfo(self.type).eps), self.type), {})

    def _detached(self, _: int, value: int) -> Dual:
        return Dual(self.value(value), {})

    def _derivative(self, _: int, state: int, at: int, value: int) -> Dual:
        return Dual(self.jacobian({state: self.value(at)}, [value])[0][0], {})

    def jacobian(self, states: Mapping[int, Value], places: Sequence[int]) -> list[list[Value]]:
        """The derivatives of those steps by these variables, at these values."""
        with self.binding({state: Dual.of([value, self._one], [~state]) for state, value in states.items()}):
            return [self.get(place).numbers([~state for state in states])[1:] for place in places]

    def _column(self, _: int, shape: int, k: int) -> Memory:
        return Memory(self.lengths(shape), lambda _, place: self._read(self.steps[k][1], place).to(self.type))

    def _table(self, _: int, shape: int, offset: int) -> Memory:
        table, start = lang.buffer(f"curve_table_{self.type}", self.type), self.value(offset)
        return Memory(self.lengths(shape), lambda _, place: table[start + place])

    def _stored(self, place: int, shape: int, value: int, *turns: int) -> Memory:
        """Equal parts share a channel."""
        team = self.settings.team if self.is_shared(place) else 1
        for indices in (self.each_turn if team == 1 else self._each_shared_turn)(turns, self.lengths(shape)):
            dual = self.get(value)
            parts = {each.node: each for each in (dual.value, *(tangent.part for tangent in dual.tangents.values()))}
            memory = self.allocate(place, shape, len(parts), team=team)
            memory.store(memory.flat(indices), list(parts.values()))
            for key, (factor, part, _) in dual.tangents.items():
                memory.terms[key] = [(self.per_fit(factor), list(parts).index(part.node))]
        return memory

    _cached = _stored

    def _listed(self, place: int, shape: int, *values: int) -> Memory:
        duals = list(map(self.get, values))
        memory = self.with_channels_for(place, shape, keys := sorted({key for each in duals for key in each.tangents}))
        for k, dual in enumerate(duals):
            memory.store(lang.constant(k, I32), dual.numbers(keys))
        return memory

    def _load(self, _: int, memory: int, *places: int) -> Dual:
        (name, *operands), indices = self.steps[memory], list(map(self.value, places))
        if name == "cached" and not (self.settings.is_in_order or self.is_shared(memory)):
            with self.binding(dict(zip(operands[2:], indices, strict=True))):
                return self.get(operands[1])
        found = self.get(memory)
        return found.load(found.flat(indices))

    def _search(self, _: int, memory: int, x: int) -> Dual:
        found, sought = self.get(memory), self.value(x)
        first, rest = Var(0, I32), Var(found.size)
        with lang.loop(is_pure=True) as go_on_if:  # all lanes take the same number of turns
            go_on_if(rest.value > 1)
            half = rest.value >> 1
            first.value += select(found.read(0, first.value + half) <= sought, half, 0)
            rest.value -= half
        return Dual(first.value + (found.read(0, first.value) <= sought).to(I32), {})

    def _final(self, _: int, loop: int, name: int) -> Any:
        return self.get(loop)[name]

    def _history(self, _: int, __: int, loop: int, name: int) -> Any:
        return self.get(loop)[name]
