"""The arrays that a kernel reads by index: captured ones, and curves with their tangents in scratch memory."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from ... import _lang as lang
from ..._lang import I32, Operand, Value
from ..derivative import Tangent

Size = TypeVar("Size", int, Value)


class Dual(NamedTuple):
    """A value, and its derivative by each parameter that moves it."""

    value: Value
    tangents: dict[int, Tangent]

    @classmethod
    def of(cls, numbers: Sequence[Value], keys: Iterable[int]) -> "Dual":
        """From the value and then its derivatives."""
        one = lang.constant(1, numbers[0].type)
        return cls(numbers[0], {key: Tangent(one, part) for key, part in zip(keys, numbers[1:], strict=True)})

    def numbers(self, keys: Iterable[int]) -> list[Value]:
        zero, found = lang.constant(0, self.value.type), map(self.tangents.get, keys)
        return [self.value, *(zero if each is None else each.factor * each.part for each in found)]


class Memory:
    """Channel 0 has the values. Each derivative is a sum of channels, each times a factor."""

    def __init__(self, lengths: Sequence[Value], read: Callable[[Operand, Value], Value], channels: int = 1) -> None:
        self.lengths, self.read, self.channels = lengths, read, channels
        self.terms: dict[int, list[tuple[Value, int]]] = {}

    @property
    def size(self) -> Value:
        return functools.reduce(operator.mul, self.lengths, lang.constant(1, I32))

    def flat(self, indices: Sequence[Value]) -> Value:
        place = lang.constant(0, I32)
        for index, length in zip(indices, self.lengths, strict=True):
            place = place * length + index
        return place

    def load(self, place: Value) -> Dual:
        read = functools.cache(lambda channel: self.read(channel, place))
        value, tangents = read(0), {}
        for key, terms in self.terms.items():
            if len(terms) == 1:
                tangents[key] = Tangent(terms[0][0], read(terms[0][1]), may_be_infinite=True)
            else:
                total = functools.reduce(operator.add, (factor * read(channel) for factor, channel in terms))
                tangents[key] = Tangent(lang.constant(1, value.type), total, may_be_infinite=True)
        return Dual(value, tangents)


class Room(NamedTuple):
    """What one stored curve takes of scratch memory: so many times its shape's size and a few `spare` entries."""

    shape: int
    channels: int
    spare: int
    team: int  # lanes that keep one copy between them

    def pitch(self, size: Size) -> Size:
        """A lane's share of one channel."""
        return size + self.spare if self.team == 1 else (size + (self.spare + self.team - 1)) // self.team

    def length(self, size: Size) -> Size:
        return self.pitch(size) * self.channels


class Stored(Memory):
    """In scratch memory, where neighbouring lanes have neighbouring addresses."""

    def __init__(self, type: lang.Type, lengths: Sequence[Value], room: Room, offset: Value) -> None:
        super().__init__(lengths, lambda channel, place: self._scratch[self._address(channel, place)], room.channels)
        self._scratch, self._offset, self._room = lang.buffer("scratch", type), offset, room

    def _address(self, channel: Operand, place: Value) -> Value:
        start, pitch = lang.group() * lang.scalar("scratch_length", I32) + self._offset, self._room.pitch(self.size)
        start, lanes = start + pitch * channel, lang.Team().size
        if self._room.team > 1:
            return (start * lanes + lang.Team(self._room.team).place * (pitch * self._room.team)) + place
        return (start * lanes + lang.lane()) + place * lanes

    def write(self, channel: Operand, place: Value, value: Value) -> None:
        self._scratch[self._address(channel, place)] = value

    def store(self, place: Value, numbers: Sequence[Value]) -> None:
        for channel, value in enumerate(numbers):
            self.write(channel, place, value)
