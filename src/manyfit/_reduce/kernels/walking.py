"""Finding a whole slice, and reading it with a team."""

from collections.abc import Iterator
from typing import Any

from ... import _lang as lang
from ..._arrays.access import unravel
from ..._lang import BOOL, I32, I64, Operand, Value, count, minimum, scalar
from ..._sizes import ceil_div
from ..plan.walks import Slices, Walk
from .addressing import LAST, REDUCED, Place, Recipe, layout_arguments, length
from .sources import Item

_ROWS_AHEAD = 24


def walk_of(recipe: Recipe) -> Walk:
    assert isinstance(recipe.plan, Walk)
    return recipe.plan


def slice_arguments(slices: Slices, walk: Walk) -> dict[str, Any]:
    """What `Slice` reads. With groups it also needs `members`, `edges`, `label_stride` and perhaps `order`."""
    tiles = ceil_div(slices.kept[-1].length, walk.width) if slices.kept else 1
    own = {"slices": slices.total, "tiles": tiles, "rows": slices.rows, "inner": slices.inner.length}
    return layout_arguments(slices.layout) | own


class Slice:
    """The one at `seat` among those of a `tile`, which is one group's. Spare seats repeat the last slice."""

    def __init__(self, recipe: Recipe, tile: Value, seat: Value) -> None:
        self._walk = walk = walk_of(recipe)
        axes = range(REDUCED - walk.kept, REDUCED)
        lengths = [length(axis) for axis in axes][0 if walk.is_grouped else 1 :]
        if walk.is_tiled:
            line, left = tile // scalar("tiles", I32), tile % scalar("tiles", I32) * walk.width
            column = minimum(left, length(LAST) - walk.width) + seat
            coordinates = [*(unravel(line, lengths[:-1]) if lengths else ()), column]
            self.number, self.is_real = line * length(LAST) + column, lang.constant(True, BOOL)
        else:
            wanted, slices = tile * walk.width + seat, scalar("slices", I32)
            self.number, self.is_real = minimum(wanted, slices - 1), wanted < slices
            coordinates = unravel(self.number, lengths)
        self.place, self._start, self.length = Place.origin(recipe), lang.constant(0, I64), scalar("inner", I64)
        if walk.is_grouped:
            label, edges = coordinates.pop(0).to(I64), lang.buffer("edges", I64)
            self.label = label = lang.buffer("members", I64).get(label, scalar("has_members", I32) != 0, label)
            self.place = self.place.further_out(label * scalar("label_stride", I64))
            self._start = edges[label]
            self.length = edges[label + 1] - self._start
        for axis, coordinate in zip(axes, coordinates, strict=False):
            self.place = self.place.moved(axis, coordinate)

    def row(self, number: Value) -> Place:
        """Where the slice's `number`th run along the inner axis starts."""
        end = REDUCED - self._walk.kept
        return self.place.entered(range(end - self._walk.outer, end), number)[0]

    def _at(self, row: Place, begin: Operand, index: Value) -> Place:
        if self._walk.has_order:
            return row.moved(REDUCED, lang.buffer("order", I64)[self._start + begin + index])
        return row.moved(REDUCED, self._start + begin).moved(REDUCED, index)

    def item(self, row: Place, begin: Operand, index: Value) -> Item:
        return self._at(row, begin, index).load(REDUCED)[0]

    def _prefetch(self, row: Place, begin: Operand, index: Value) -> None:
        """A tile's next rows lie too far apart for a CPU to see them coming, and may straddle two cache lines."""
        if self._walk.is_tiled:
            (place := self._at(row, begin, index)).prefetch()
            place.moved(LAST, self._walk.width - 1).prefetch()

    def blocks(
        self, lane: Value, rows: tuple[Operand, Operand] | None = None, chunk: tuple[Value, Value] | None = None
    ) -> Iterator[list[Item]]:
        """Loop over what the team's `lane` reads of it, or of a range of rows and a range within each.

        All lanes of the team meet equally many items, of which the last may not be inside.
        """
        team, step = self._walk.team, self._walk.team * self._walk.block
        begin, stop = chunk or (lang.constant(0, I64), self.length)
        total = lang.maximum(minimum(stop, self.length) - begin, 0).to(I32)
        whole = total & -step
        for number in count(*rows or (0, scalar("rows", I32))) if self._walk.outer else [lang.constant(0, I32)]:
            row = self.row(number)
            for first in count(0, whole, step):
                for k in range(0, step, team):
                    self._prefetch(row, begin, minimum(first + (k + _ROWS_AHEAD), total - 1))
                yield [self.item(row, begin, first + lane + k) for k in range(0, step, team)]
            for first in count(whole, total & -team, team) if lang.target().is_cpu or team == 1 else ():
                yield [self.item(row, begin, first + lane)]
            for first in count(total & -team if lang.target().is_cpu else whole, total, team) if team > 1 else ():
                yield [self.item(row, begin, minimum(first + lane, total - 1))._replace(is_inside=first + lane < total)]
