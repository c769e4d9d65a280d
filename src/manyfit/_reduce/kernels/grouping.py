"""Reductions by label: sorted segments on any device, and on the CPU a table of states that rows are added into."""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from ... import _lang as lang
from ..._lang import BOOL, I32, I64, U64, Team, Value, count, minimum, scalar, when
from ..plan.layout import OUT
from .addressing import LAST, REDUCED, Place, Recipe, length, state_of
from .slices import Running, spread
from .walking import Slice, walk_of

_BLOCK = 8
_AHEAD = 512  # values that are prefetched


def segments(recipe: Recipe) -> None:
    """A lane for each segment of each column. A segment is a label's values or states, or a few hundred of them."""
    own, running = Slice(recipe, lang.group(), lang.lane()), Running(recipe)
    for items in own.blocks(lang.constant(0, I32)):
        running.add(items)
    with when(own.is_real):
        own.place.store(running.state, lang.buffer("sizes", I64)[own.label].to(recipe.statistic.counter))


def _rows(part: Value, block: int) -> Iterator[list[Value]]:
    """Loop over a part's rows, a block at a time: a CPU's loads may wait until all earlier stores have an address."""
    first = part.to(I64) * scalar("chunk", I64)
    stop = lang.maximum(first, minimum(first + scalar("chunk", I64), scalar("inner", I64)))
    whole = first + ((stop - first) & -block)
    for row in count(first, whole, block):
        yield [row + k for k in range(block)]
    for row in count(whole, stop) if block > 1 else ():
        yield [row]


def _offset(dtype: np.dtype, row: Value) -> Value:
    """Of a row's key within the window that begins at `lowest`; just past its end for a key outside it."""
    offset = lang.buffer("keys", dtype)[row].to(I64).bits_as(U64) - scalar("lowest", I64).bits_as(U64)
    return minimum(offset, scalar("window", I64).bits_as(U64)).bits_as(I64)


def tally(dtype: np.dtype) -> None:
    """One lane counts a part's keys. Those outside the window share one further count."""
    counts, window = lang.buffer("counts", I64), scalar("window", I64)
    for rows in _rows(lang.group(), _BLOCK):
        lang.buffer("keys", dtype).prefetch(rows[0] + _AHEAD)
        for place in [_offset(dtype, row) for row in rows]:
            counts[lang.group().to(I64) * (window + 1) + place] += 1


def deal(dtype: np.dtype) -> None:
    """The second half of a counting sort. `counts` begins with where each part's rows of each key go in `order`."""
    counts, order, window = lang.buffer("counts", I64), lang.buffer("order", I64), scalar("window", I64)
    for (row,) in _rows(lang.group(), 1):
        place = lang.group().to(I64) * (window + 1) + _offset(dtype, row)
        free = counts[place]
        order[free], counts[place] = row, free + 1


def table(recipe: Recipe, dtype: np.dtype) -> None:
    """A group reads a part's rows in their order, `span` columns of each, and adds them to their labels' states."""
    walk, statistic, team = walk_of(recipe), recipe.statistic, Team()
    is_across, tiles = walk.span > 1, scalar("column_tiles", I32)
    axes = range(REDUCED - walk.kept, LAST if is_across else REDUCED)
    corner, part = Place.origin(recipe).entered(axes, lang.group() // tiles, is_split=True)
    left = lang.group() % tiles * walk.span

    def columns(is_wanted: Value) -> Iterator[Place]:
        with when(is_wanted):
            for k in spread(team, minimum(walk.span, length(LAST) - left)) if is_across else [None]:
                yield corner if k is None else corner.moved(LAST, left + k)

    stride = scalar("label_stride", I64) if is_across else 1
    fields = [lang.buffer(f"state{k}", type) for k, type in enumerate(statistic.state_types)]
    for label in count(0, scalar("labels", I64)):
        for column in columns(lang.constant(True, BOOL)):
            column.further_out(label * stride).store(statistic.empty())
    ahead = lang.maximum(_AHEAD // length(LAST), 1) if is_across else _AHEAD
    for rows in _rows(part, walk.block):
        lang.buffer("keys", dtype).prefetch(rows[0] + _AHEAD)
        labels = [lang.buffer("numbers", I64)[_offset(dtype, row)] for row in rows]
        is_known = functools.reduce(operator.or_, labels) >= 0
        with when(~is_known, rare=True):
            lang.buffer("missed", I32)[0] = 1
        for column in columns(is_known):
            column.moved(REDUCED, rows[0] + ahead).prefetch()
            found = [state_of(recipe, column.moved(REDUCED, row).load(REDUCED)) for row in rows]
            for label, new in zip(labels, found, strict=True):
                place = column.further_out(label * stride)
                place.store(statistic.merge([field[place.offsets[OUT]] for field in fields], new))
