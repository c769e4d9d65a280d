"""What a loop goes through, as a count and an item for each turn."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...complexes import Complex
from ...refusals import TraceError
from ...stand_ins import SELECTION, StandIn, Traced
from ..indexing import integer, run_of
from ..stand_ins import Recorder, as_array, count_of, length_of


class Turns:
    """It is also the iterator that Python would have, if its length is known."""

    def __init__(self, length: int, turn_at: Callable[[Any], Any], real: Callable[[], Iterable[Any]]) -> None:
        self.length, self.turn_at, self._real = length, turn_at, real
        self._begun: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self.length >= SELECTION:
            raise TraceError("the count of one of its loops depends on a parameter, and the loop cannot be compiled.")
        return self._begun or iter(self._real())

    def __next__(self) -> Any:
        self._begun = iter(self)
        return next(self._begun)


def turns_of(r: Recorder, items: Any) -> Turns | None:
    """None if only Python can go through them."""
    if isinstance(items, Turns):
        return None if items._begun else items
    if isinstance(items, range):
        return Turns(len(items), lambda i: items.start + items.step * i, lambda: items)
    is_array = isinstance(items, Traced | Complex | np.ndarray) or type(items).__name__ == "Series"
    if (is_array and items.shape) or type(items) in (list, tuple):
        return Turns(items.shape[0] if is_array else len(items), lambda i: as_array(r, items)[i], lambda: items)
    return None


def _range(r: Recorder, *args: Any) -> Any:
    if r.is_real(args):
        real = range(*(int(r.real(each)) if isinstance(each, StandIn) else each for each in args))
        r.lift(real.stop)  # which refuses a shape's entry for a computed length
        return real
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    run = run_of(r, integer(r, start), integer(r, stop), int(r.real(step)))
    return Turns(
        run.length,
        lambda i: Traced(r, run.start, ()) + run.step * i,
        lambda: map(Traced(r, run.start, ()).__add__, range(0, run.length * run.step, run.step)),
    )


def _enumerate(r: Recorder, iterable: Any, start: Any = 0) -> Any:
    if (turns := turns_of(r, iterable)) is None:
        return enumerate(iterable, start)
    return Turns(turns.length, lambda i: (start + i, turns.turn_at(i)), lambda: enumerate(turns, start))


def _zip(r: Recorder, *iterables: Any, strict: bool = False) -> Any:
    parts = [found for each in iterables if (found := turns_of(r, each)) is not None]
    if not parts or len(parts) < len(iterables):
        return zip(*iterables, strict=strict)
    g, count = r.graph, count_of(r.graph, parts[0].length)
    for each in parts:
        count = g.make("least", count, count_of(g, each.length))
    return Turns(
        length_of(g, count), lambda i: tuple(each.turn_at(i) for each in parts), lambda: zip(*parts, strict=strict)
    )


def _reversed(r: Recorder, sequence: Any) -> Any:
    if (turns := turns_of(r, sequence)) is None:
        return reversed(sequence)
    last = Traced(r, count_of(r.graph, turns.length), ()) - 1
    return Turns(turns.length, lambda i: turns.turn_at(last - i), lambda: reversed(list(turns)))


BUILTINS: dict[str, Callable[..., Any]] = {"range": _range, "enumerate": _enumerate, "zip": _zip, "reversed": _reversed}
