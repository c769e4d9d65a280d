"""Three ways to find the values of given ranks: sorting a slice, bisecting it on chip, and counting its digits."""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import BOOL, I32, I64, Team, Value, Var, count, maximum, minimum, scalar, select, when
from ..maths.order import Keys, Position, in_order, interpolated, position
from .addressing import Recipe
from .sources import Elements, Item
from .walking import Slice, walk_of


class _Key(NamedTuple):
    key: Value  # the last there is, for a value that is left out
    is_present: Value
    is_nan: Value  # and not left out, so that the result is NaN


def _key_of(recipe: Recipe, item: Item) -> _Key:
    assert isinstance(recipe.source, Elements)
    statistic, keys = recipe.statistic, Keys(recipe.statistic.element)
    value, is_present, *_ = recipe.source.sample(item, statistic.skips_nan)
    may_be_nan = value.type.kind == "f" and not statistic.skips_nan
    is_nan = is_present & lang.is_nan(value) if may_be_nan else lang.constant(False, BOOL)
    return _Key(select(is_present, keys.of(value), keys.last), is_present, is_nan)


def _positions(recipe: Recipe, values: Value) -> Iterator[tuple[Value, Position]]:
    """Loop over the quantiles."""
    for number in [lang.constant(0, I32)] if recipe.statistic.name == "median" else count(0, scalar("quantiles", I32)):
        yield number, position(recipe.statistic, number, values)


def _report(recipe: Recipe, own: Slice, number: Value, is_leader: Value, *found: Value) -> None:
    results = interpolated(recipe.statistic, *found)
    with when(own.is_real & is_leader):
        own.place.further_out(number.to(I64) * scalar("quantile_stride", I64)).report(results)


def network(recipe: Recipe) -> None:
    """A lane sorts its slice in registers. For a median, the compiler drops what does not lead to the middle."""
    walk, own = walk_of(recipe), Slice(recipe, lang.group(), lang.lane())
    length, items = own.length.to(I32), []
    for index in (lang.constant(k, I32) for k in range(walk.block)):
        if walk.is_grouped:
            items.append(own.item(own.place, 0, minimum(index, length - 1))._replace(is_inside=index < length))
        elif walk.outer:
            items.append(own.item(own.row(index // length), 0, index % length))
        else:
            items.append(own.item(own.place, 0, index))
    found, keys = [_key_of(recipe, item) for item in items], Keys(recipe.statistic.element)
    ordered = in_order([each.key for each in found]) or [lang.constant(keys.last, keys.type)]
    values = sum((each.is_present.to(I32) for each in found), lang.constant(0, I32))
    has_nan = functools.reduce(operator.or_, [each.is_nan for each in found], lang.constant(False, BOOL))
    for number, (rank, fraction) in _positions(recipe, values):
        lower, upper = ordered[0], ordered[:2][-1]
        for k in range(1, (len(ordered) + 1) // 2 if recipe.statistic.name == "median" else len(ordered)):
            lower, upper = select(rank == k, ordered[k], lower), select(rank == k, ordered[k : k + 2][-1], upper)
        _report(recipe, own, number, lang.constant(True, BOOL), lower, upper, fraction, values, has_nan)


def bisection(recipe: Recipe) -> None:
    """A team holds its slice on chip, and halves a range of keys until just the wanted number lie at or below it."""
    walk, keys = walk_of(recipe), Keys(recipe.statistic.element)
    team, held = Team(walk.team), lang.on_chip(keys.type, None)
    own, filled, present, nans = Slice(recipe, lang.group(), team.place), Var(0, I32), Var(0, I32), Var(0, I32)
    least, most = Var(keys.last, keys.type), Var(0, keys.type)
    for items in own.blocks(team.lane):
        for key, is_present, is_nan in [_key_of(recipe, item) for item in items]:
            held[filled.value + lang.lane()] = key
            filled.value += walk.lanes
            present.value += is_present.to(I32)
            nans.value |= is_nan.to(I32)
            least.value, most.value = minimum(least.value, key), maximum(most.value, select(is_present, key, 0))
    values, has_nan = team.sum([present.value])[0], team.max(nans.value) != 0
    (first,), last = team.reduce_each([least.value], minimum), team.max(most.value)

    def own_keys() -> Iterator[Value]:
        return (held[slot + lang.lane()] for slot in count(0, filled.value, walk.lanes, unroll=8))

    for number, (rank, fraction) in _positions(recipe, values):
        low, high = Var(minimum(first, last)), Var(last)
        with lang.loop() as go_on_if:
            go_on_if(team.anyone(low.value < high.value))
            middle, below = low.value + ((high.value - low.value) >> 1), Var(0, I32)
            for key in own_keys():
                below.value += (key <= middle).to(I32)
            excess = team.sum([below.value])[0] - (rank + 1)
            low.value = select(excess > 0, low.value, minimum(middle + (excess < 0).to(keys.type), high.value))
            high.value = select(excess < 0, high.value, middle)
        edge, below, lower, upper = high.value, Var(0, I32), Var(0, keys.type), Var(keys.last, keys.type)
        for key in own_keys():
            below.value += (key <= edge).to(I32)
            lower.value = maximum(lower.value, select(key <= edge, key, 0))
            upper.value = minimum(upper.value, select(key <= edge, keys.last, key))
        found, (following,) = team.max(lower.value), team.reduce_each([upper.value], minimum)
        following = select(team.sum([below.value])[0] > rank + 1, found, following)
        _report(recipe, own, number, team.is_leader, found, following, fraction, values, has_nan)


class _Histograms:
    """Of a group's slices, interleaved on chip."""

    def __init__(self, recipe: Recipe) -> None:
        self._walk = walk = walk_of(recipe)
        self._size = walk.width << walk.digit_bits
        self.counts = lang.on_chip(I32, self._size + walk.lanes)  # with a spare one for each lane
        self._staged = lang.on_chip(I32, walk.lanes * walk.block)
        for k in Team().share(self._size):
            self.counts[k] = 0
        lang.barrier()

    def add(self, places: list[Value], counted: list[Value]) -> None:
        """A CPU's atomic instructions are slow, and its lanes may as well take turns."""
        if not lang.target().is_cpu:
            for place, is_counted in zip(places, counted, strict=True):
                with when(is_counted):
                    self.counts.atomic_add(place, 1)
            return
        lanes = self._walk.lanes
        with when(lang.any_lane(functools.reduce(operator.or_, counted))):
            for k, (place, is_counted) in enumerate(zip(places, counted, strict=True)):
                self._staged[lang.lane() + k * lanes] = select(is_counted, place, lang.lane() + self._size)
            for first in count(0, len(places) * lanes, lanes):
                for place in [self._staged[first + k] for k in range(lanes)]:
                    self.counts[place] += 1


def _bucket(keys: Keys, search: Value) -> Value:
    """The lowest of the keys that begin with the digits found so far."""
    return lang.buffer("buckets", keys.type).get(search, scalar("is_first", I32) == 0)


def count_digits(recipe: Recipe) -> None:
    """One pass of a radix selection: a histogram of the next digit, for each part of each search.

    A search is one quantile of one slice; in the first pass one serves all of the slice's. The last pass also finds
    each lane's lowest key above the bucket, for which 0 means that it met a NaN.
    """
    walk, keys, histograms = walk_of(recipe), Keys(recipe.statistic.element), _Histograms(recipe)
    line, group = Team(walk.width), lang.group() + scalar("first_group", I32)
    searches, parts, chunks = (scalar(name, I32) for name in ("searches", "parts", "chunks"))
    tiles = scalar("all_tiles", I32)
    part, own = group // searches // tiles, Slice(recipe, group // searches % tiles, line.lane)
    search = own.number.to(I64) * searches + group % searches
    bucket, span, shift = _bucket(keys, search), scalar("span", keys.type), scalar("shift", keys.type)
    row, begin = part // chunks * scalar("part_rows", I32), (part % chunks).to(I64) * scalar("chunk", I64)
    rows, above = (row, minimum(row + scalar("part_rows", I32), scalar("rows", I32))), Var(keys.last, keys.type)
    for items in own.blocks(line.place, rows, (begin, begin + scalar("chunk", I64))):
        found = [_key_of(recipe, item) for item in items]
        places = [((each.key - bucket) >> shift).to(I32) * walk.width + line.lane for each in found]
        for key, _, is_nan in found if recipe.finishes else ():
            above.value = minimum(above.value, select(is_nan, 0, select(key > bucket + span, key, keys.last)))
        histograms.add(places, [each.is_present & (each.key - bucket <= span) for each in found])
    lang.barrier()
    slot = search * parts + part
    with when(own.is_real):
        for digit in count(line.place, 1 << walk.digit_bits, walk.team):
            number = histograms.counts[digit * walk.width + line.lane]
            lang.buffer("histograms", I32)[slot * (1 << walk.digit_bits) + digit] = number
        if recipe.finishes:
            lang.buffer("above", keys.type)[slot * walk.team + line.place] = above.value


def choose_digit(recipe: Recipe) -> None:
    """A group for each search adds its parts' histograms, and finds the digit in which its rank lies."""
    walk, keys, team = walk_of(recipe), Keys(recipe.statistic.element), Team()
    quantiles, parts, bins = scalar("quantiles", I32), scalar("parts", I32), 1 << walk.digit_bits
    search, number, is_first = lang.group(), lang.group() % quantiles, scalar("is_first", I32) != 0
    first_slot = select(is_first, search // quantiles, search).to(I64) * parts
    totals, all_digits = lang.on_chip(I64, bins), Var(0, I64)
    for digit in team.share(bins):
        total = Var(0, I64)
        for part in count(0, parts, unroll=16):
            total.value += lang.buffer("histograms", I32)[(first_slot + part) * bins + digit].to(I64)
        totals[digit] = total.value
        all_digits.value += total.value
    values = lang.buffer("values", I64).get(search, ~is_first, team.sum([all_digits.value])[0])
    at, bucket = position(recipe.statistic, number, values), _bucket(keys, search)
    rank, chosen = Var(lang.buffer("ranks", I64).get(search, ~is_first, at.rank)), Var(0, I32)
    lang.barrier()
    for level in count(1, walk.digit_bits + 1):
        half, total = bins >> level, Var(0, I64)
        for digit in team.share(half):
            total.value += totals[chosen.value + digit]
        (below,) = team.sum([total.value])
        chosen.value += select(below <= rank.value, half, 0)
        rank.value -= select(below <= rank.value, below, 0)
    lower = bucket + (chosen.value.to(keys.type) << scalar("shift", keys.type))
    if not recipe.finishes:
        with when(team.is_leader):
            for name, value in (("buckets", lower), ("ranks", rank.value), ("values", values)):
                lang.buffer(name, value.type)[search] = value
        return
    upper = Var(select(totals[chosen.value] > rank.value + 1, lower, keys.last))
    for digit in team.share(bins, chosen.value + 1):
        upper.value = minimum(upper.value, select(totals[digit] > 0, bucket + digit.to(keys.type), keys.last))
    above = Var(keys.last, keys.type)
    for k in team.share(parts * walk.span):
        above.value = minimum(above.value, lang.buffer("above", keys.type)[first_slot * walk.span + k])
    inside, outside = team.reduce_each([upper.value, above.value], minimum)
    own = Slice(recipe, search // quantiles, lang.constant(0, I32))
    _report(recipe, own, number, team.is_leader, lower, minimum(inside, outside), at.fraction, values, outside == 0)
