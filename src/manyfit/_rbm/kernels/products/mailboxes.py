"""States that say how new they are, so that a Gibbs chain needs no barrier between groups.

An octet's mailbox holds it with the number of its draw, and a group that needs it loads that until the number is the
latest. A layer then costs one trip through the second-level cache, where a barrier costs three.

No mailbox is overwritten too soon, provided that the two layers are drawn in turn and that a tile reads only the rows
that it draws: a row's next draw needs all of that row in the other layer, whose tiles were the only readers.
"""

import functools
import operator
from collections.abc import Iterable, Sequence

from .... import _lang as lang
from ...._lang import I32, I64, U16, U32, Operand, Value, Var
from ...maths.layout import Sizes
from ..operands import Bits


def mailboxes_length(sizes: Sizes) -> int:
    """Of one job: room for a visible layer and two hidden ones."""
    return sum(sizes.bits_length(units) for units in (sizes.visible, sizes.hidden, sizes.hidden))


class MailboxBits(Bits):
    """The plain bits are kept too, for phases that come after a barrier."""

    def __init__(self, name: str, sizes: Sizes, units: int, job: Value, offset: int) -> None:
        super().__init__(name, sizes, units, job)
        self._mailboxes = lang.buffer("mailboxes", U16)
        self._first = job.to(I64) * mailboxes_length(sizes) + offset
        self._tag = Var(0, U32)

    def open(self, places: Iterable[Value]) -> None:
        """Fill these mailboxes with the bytes as the launch found them. A barrier must follow."""
        for place in places:
            self._mailboxes[self._first + place] = self._array[self._start + place].to(U16)

    def advance(self) -> None:
        """Call it in every group before a draw, which must then put every octet of every row."""
        self._tag.value = (self._tag.value + 0x100) & 0xFF00

    def put(self, row: Operand, octet: Operand, byte: Value) -> None:
        self._mailboxes.store_volatile(self._first + self._place(row, octet), (byte.to(U32) | self._tag.value).to(U16))
        super().put(row, octet, byte)

    def put_again(self, row: Operand, octet: Operand) -> None:
        """For the rows that a short batch leaves as they are."""
        self.put(row, octet, self.byte(row, octet))

    def bytes(self, places: Sequence[tuple[Value, Value]]) -> list[Value]:
        words, tag = [Var(0, U32) for _ in places], self._tag.value
        with lang.loop() as go_on_if:
            for word, place in zip(words, places, strict=True):
                word.value = self._mailboxes.load_volatile(self._first + self._place(*place)).to(U32)
            go_on_if(functools.reduce(operator.or_, [word.value ^ tag for word in words]) > 0xFF)
        return [(word.value & 0xFF).to(I32) for word in words]
