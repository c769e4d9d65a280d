"""How a convolution is computed, once it is known which of its outputs are read.

With a sum of exponentials it is a recurrence for each. Else it is a direct sum, in blocks.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np

from ..._expr.curves.steps import PADDING
from ..stand_ins import Traced
from .algebra import Exponentials, exponentials_in
from .loops import scan
from .stand_ins import Recorder, at, axes_of, closed, memory_of


def with_convolutions(r: Recorder, root: int) -> int:
    """The tracer leaves `("convolved", a, b, index)`, whose operands are stored curves."""
    g, reads = r.graph, dict[tuple[int, int], tuple[int, int]]()
    for name, *operands in (g.steps[k] for k in g.below([root])):
        if name == "convolved":
            low, high = g.limits(operands[2])
            before = reads.get(pair := (operands[0], operands[1]), (low, high))
            reads[pair] = min(low, before[0]), max(high, before[1])
    reader = functools.cache(functools.partial(_reader, r))

    def rule(place: int, operands: list[int]) -> int | None:
        if g.steps[place][0] != "convolved":
            return None
        return reader(*operands[:2], *reads[g.steps[place][1:3]])(operands[2])

    return g.rewritten([root], rule)[0] if reads else root


def _opened(r: Recorder, memory: int) -> Traced:
    g, (_, _, value, turn) = r.graph, r.graph.steps[memory]
    shape = (g.extent(turn),)
    return Traced(r, g.substituted(value, {turn: axes_of(g, shape)[0]}), shape)


def _reader(r: Recorder, first: int, second: int, low: int, high: int) -> Callable[[int], int]:
    g, (a, b) = r.graph, (_opened(r, memory) for memory in (first, second))
    low = min(max(low, 0), len(a) + len(b) - 2)
    high = max(min(high, len(a) + len(b) - 2), low)
    for decay, other in ((a, b), (b, a)):
        may_recur = (high < len(decay) or len(other) <= len(decay)) and not g.is_known[decay.place]
        if may_recur and (terms := exponentials_in(g, decay.place, axes_of(g, decay.shape)[0])):
            return _by_recurrences(r, terms, len(decay), other, high)
    a, b = (b, a) if g.is_known[a.place] or (len(b) > len(a) and not g.is_known[b.place]) else (a, b)
    (a, factor), (b, further) = _unscaled(a), _unscaled(b)
    memory = g.place(
        "convolution", g.shape([high + 1 - low]), closed(a), memory_of(np.pad(b, PADDING) + r.const(0)), g.whole(low)
    )
    scale = g.make("multiply", factor, further)
    return lambda index: g.make("multiply", scale, g.place("load", memory, g.sum((1, index), plus=-low)))


def _unscaled(array: Traced) -> tuple[Traced, int]:
    """Without a factor that all its entries share, whose derivative would be one more curve to convolve."""
    r, g, place, factor = array.recorder, array.recorder.graph, array.place, array.recorder.graph.number(1)
    while (step := g.steps[place])[0] in ("multiply", "divide"):
        inner, outer = step[1:] if step[0] == "divide" or g.axes_in(step[1]) else step[:0:-1]
        if g.axes_in(outer):
            break
        place, factor = inner, g.make(step[0], factor, outer)
    return Traced(r, place, array.shape), factor


def _by_recurrences(r: Recorder, terms: Exponentials, length: int, other: Traced, high: int) -> Callable[[int], int]:
    """Each state loses its share by a sum, since a factor near one would have lost its digits."""
    g, (amplitudes, rates) = r.graph, ([Traced(r, k, ()) for k in each] for each in zip(*terms, strict=True))
    shares, count, zeros = list(map(np.expm1, rates)), min(high + 1, length), [0.0] * len(terms)
    inputs = np.pad(other, (0, max(0, count - len(other)))) + r.const(0)

    def forward(i: Traced, *sums: Traced) -> tuple[list[Traced], list[Traced]]:
        return (new := [total + (share * total + inputs[i]) for total, share in zip(sums, shares, strict=True)]), new

    def backward(i: Traced, *states: Traced) -> tuple[list[Traced], list[Traced]]:
        sums = [
            total + power * other[len(other) - 1 - i]
            for total, power in zip(states, states[len(terms) :], strict=False)
        ]
        return [
            *sums,
            *(power + share * power for power, share in zip(states[len(terms) :], shares, strict=True)),
        ], sums

    heads = scan(r, count, zeros, forward)[1]
    # Past the decay's end, the first inputs no longer reach. Summed from the last one on, nothing cancels.
    tails = scan(r, len(other), zeros + [1.0] * len(terms), backward)[1] if high >= length else []

    def read(index: int) -> int:
        i, head = Traced(r, index, ()), [Traced(r, at(each, [index], may_store=False), ()) for each in heads]
        if tails:
            back = (len(other) + length - 2 - i).place
            tail = [
                Traced(r, at(each, [back], may_store=False), ()) * np.exp(rate * (i - len(other) + 1))
                for each, rate in zip(tails, rates, strict=True)
            ]
            head = [r.apply("where", i < length, *pair) for pair in zip(head, tail, strict=True)]
        return g.real(functools.reduce(operator.add, map(operator.mul, amplitudes, head)).place)

    return read
