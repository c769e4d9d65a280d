"""Three ways to share out slices: lanes along one slice, across neighbouring slices, or one lane for a short slice.

A lane loads a whole block before it adds any of it, which keeps memory busy and makes the sums pairwise. Slices too
few to fill the device are split into parts of `chunk` values, whose states a further pass merges.
"""

from collections.abc import Iterator

from ... import _lang as lang
from ..._lang import F32, I32, Team, Value, count, maths, minimum, scalar, when
from ..maths.accumulators import State
from .addressing import LAST, REDUCED, Place, Recipe, length, state_of
from .sources import Item


class Running:
    """A state in registers."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._fields = [lang.Var(value) for value in recipe.statistic.empty()]

    @property
    def state(self) -> State:
        return [field.value for field in self._fields]

    def add(self, items: list[Item]) -> None:
        merged = self._recipe.statistic.merge(self.state, state_of(self._recipe, items))
        for field, value in zip(self._fields, merged, strict=True):
            field.value = value


class _Board:
    """A row of states on chip."""

    def __init__(self, recipe: Recipe) -> None:
        self._statistic = recipe.statistic
        self._fields = [lang.on_chip(type, recipe.plan.span) for type in recipe.statistic.state_types]

    def __getitem__(self, seat: Value) -> State:
        return [field[seat] for field in self._fields]

    def __setitem__(self, seat: Value, state: State) -> None:
        for field, value in zip(self._fields, state, strict=True):
            field[seat] = value

    def add(self, seat: Value, state: State) -> None:
        self[seat] = self._statistic.merge(self[seat], state)


def spread(team: Team, stop: Value) -> Iterator[Value]:
    """`team.share`, in which a CPU masks only the last vector."""
    if not lang.target().is_cpu:
        yield from team.share(stop)
        return
    whole = stop & -team.size
    for first in count(0, whole, team.size):
        yield first + team.lane
    with when(whole + team.lane < stop):
        yield whole + team.lane


def _blocks(total: Value, step: Value | int) -> Iterator[tuple[Value, Value | None]]:
    """The start of each whole block with None, and then that of the last, partial one with its length."""
    start = lang.Var(0, I32)
    with lang.loop() as go_on_if:
        go_on_if(start.value + step <= total)
        yield start.value, None
        start.value += step
    with when(start.value < total):
        yield start.value, total - start.value


def _part(recipe: Recipe, axes: range, number: Value) -> tuple[Place, Value]:
    """Where the `number`th part starts, and its length."""
    place, part = Place.origin(recipe).entered(axes, number, is_split=not recipe.finishes)
    chunk = scalar("chunk", I32)
    return place.moved(REDUCED, part * chunk), minimum(chunk, length(REDUCED) - part * chunk)


def along(recipe: Recipe) -> None:
    """A team for each part of a slice."""
    plan, team = recipe.plan, Team(recipe.plan.team)
    number, parts = lang.group() * team.per_group + team.place, scalar("parts", I32)
    place, total = _part(recipe, range(REDUCED - plan.kept, REDUCED), minimum(number, parts - 1))
    running = Running(recipe)
    first = place.moved(REDUCED, team.lane * plan.vector)
    if plan.is_ragged:  # what lies before the first whole vector and after the last is read singly
        head = minimum((-(place.offsets[0].to(I32) & 15) - scalar("skew", I32)) & (plan.vector - 1), total)
        body = (total - head) & -plan.vector
        for i in team.share(total - body):
            running.add(place.moved(REDUCED, lang.select(i < head, i, i + body)).load(REDUCED))
        first, total = first.moved(REDUCED, head), body
    row = team.size * plan.vector
    for start, left in _blocks(total, plan.block * row):
        items = []
        for k in range(0, plan.block * row, row):
            if left is not None and lang.target().is_cpu:  # masked loads are slow; step back, and ignore the overlap
                back = minimum(left - row, k)
                (item,) = first.moved(REDUCED, start + back).load(REDUCED)
                items.append(item._replace(is_inside=team.lane >= k - back))
            else:
                is_inside = None if left is None else team.lane * plan.vector + k < left
                items += first.moved(REDUCED, start).moved(REDUCED, k).load(REDUCED, plan.vector, is_inside)
            if plan.ahead:
                first.moved(REDUCED, start).moved(REDUCED, k + plan.ahead * row).prefetch()
        running.add(items)
    state = team.reduce(running.state, recipe.statistic.merge)  # lanes may differ by rounding; only one stores
    with when(team.is_leader & (number < parts)):
        place.store(state)


def across(recipe: Recipe) -> None:
    """A group for each part of `width` neighbouring slices, seen as the columns of a table.

    `copies` rows lie end to end on the board, so that even three columns fill every lane; a tree then folds them.
    """
    team, board = Team(), _Board(recipe)
    width, copies, tiles = (scalar(name, I32) for name in ("width", "copies", "tiles"))
    left = lang.group() % tiles * width
    place, rows = _part(recipe, range(REDUCED - recipe.plan.kept, LAST), lang.group() // tiles)
    place, columns = place.moved(LAST, left), minimum(width, length(LAST) - left)
    (_sweep_board if lang.target().is_cpu else _sweep_registers)(recipe, board, place, rows, columns)
    team.barrier()
    live = lang.Var(copies)
    with lang.loop() as go_on_if:
        go_on_if(live.value > 1)
        remaining = (live.value + 1) >> 1
        for seat in spread(team, (live.value - remaining) * width):
            board.add(seat, board[seat + remaining * width])
        team.barrier()
        live.value = remaining
    for column in spread(team, columns):
        place.moved(LAST, column).store(board[column])


def _row_and_column(seat: Value) -> tuple[Value, Value]:
    """divmod by the width. No CPU divides integers in vectors, and a board is small enough for float32 to be exact."""
    width = scalar("width", I32)
    row = ((seat.to(F32) + 0.5) * maths.reciprocal(width.to(F32))).to(I32)
    return row, seat - row * width


def _seated(corner: Place, seat: Value) -> Place:
    row, column = _row_and_column(seat)
    return corner.moved(REDUCED, row).moved(LAST, column)


def _sweep_registers(recipe: Recipe, board: _Board, corner: Place, rows: Value, columns: Value) -> None:
    """On a GPU, each lane keeps one vector of seats from the first row to the last."""
    plan, width, copies = recipe.plan, scalar("width", I32), scalar("copies", I32)
    seats = [lang.lane() * plan.vector + k for k in range(plan.vector)]
    first = _seated(corner, seats[0])
    places = [_seated(corner, seat) if plan.is_ragged else first.moved(LAST, k) for k, seat in enumerate(seats)]
    totals = [Running(recipe) for _ in seats]
    with when((seats[0] < copies * width) & (_row_and_column(seats[0])[1] < columns)):
        for start, left in _blocks(rows, copies * plan.block):
            lines = []
            for k in range(plan.block):
                below = [place.moved(REDUCED, start).moved(REDUCED, copies * k) for place in places]
                inside = [None if left is None else seat < (left - copies * k) * width for seat in seats]
                if plan.is_ragged and left is not None:  # the table may end within a vector
                    items = [place.load(LAST, 1, each)[0] for place, each in zip(below, inside, strict=True)]
                else:
                    items = below[0].load(LAST, plan.vector, inside[0])
                lines.append([item._replace(position=place.index) for item, place in zip(items, below, strict=True)])
            for total, *column in zip(totals, *lines, strict=True):
                total.add(column)
    for seat, total in zip(seats, totals, strict=True):
        board[seat] = total.state


def _sweep_board(recipe: Recipe, board: _Board, corner: Place, rows: Value, columns: Value) -> None:
    """On the CPU, each block of rows is read from left to right. Copies are contiguous.

    A block takes its rows from stretches far apart, so that memory is read in as many long streams.
    """
    team, width, copies, block = Team(), scalar("width", I32), scalar("copies", I32), recipe.plan.block
    seats, stretch = (copies - 1) * width + columns, rows // (copies * block) * copies
    for first in count(0, seats, team.size):
        board[first + team.lane] = recipe.statistic.empty()

    def add_block(start: Value, step: Value, *, is_whole: bool) -> None:
        for seat in spread(team, seats):
            items = []
            for k in range(block):
                line = corner.moved(REDUCED, start + step * k)
                is_inside = None if is_whole else seat < (rows - start - step * k) * width
                (item,) = line.moved(LAST, seat).load(LAST, 1, is_inside)
                items.append(item._replace(position=_seated(line, seat).index))
                if recipe.plan.ahead and is_whole:
                    line.moved(REDUCED, copies * recipe.plan.ahead).moved(LAST, seat).prefetch()
            board.add(seat, state_of(recipe, items))

    for start in count(0, stretch, copies):
        add_block(start, stretch, is_whole=True)
    with when(stretch * block < rows):
        add_block(stretch * block, copies, is_whole=False)


def short(recipe: Recipe) -> None:
    """A lane for each slice, which is one block. A group takes `span` slices of the fastest `plan.inner` axes."""
    plan, team = recipe.plan, Team()
    tiles, slices = scalar("tiles", I32), scalar("slices", I32)
    corner, first = Place.origin(recipe), lang.group() * plan.span
    if plan.inner < plan.kept:
        corner, _ = corner.entered(range(REDUCED - plan.kept, REDUCED - plan.inner), lang.group() // tiles)
        first = lang.group() % tiles * plan.span

    def reduced(number: Value) -> tuple[Place, State]:
        place, _ = corner.entered(range(REDUCED - plan.inner, REDUCED), number)
        vectors = [place.moved(REDUCED, k).load(REDUCED, plan.vector) for k in range(0, plan.block, plan.vector)]
        return place, state_of(recipe, [item for vector in vectors for item in vector])

    if lang.target().is_cpu:
        for k in spread(team, minimum(plan.span, slices - first)):
            Place.store(*reduced(first + k))
        return
    numbers = [first + team.lane + k for k in range(0, plan.span, team.size)]
    for number, (place, state) in zip(numbers, [reduced(minimum(n, slices - 1)) for n in numbers], strict=True):
        with when(number < slices):
            place.store(state)


KERNELS = {"along": along, "across": across, "short": short}
