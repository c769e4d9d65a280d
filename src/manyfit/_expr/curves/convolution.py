"""A convolution as a direct sum, which keeps small tails accurate, in blocks that stay in registers."""

from ... import _lang as lang
from ..._lang import Operand, Var, select
from .evaluator import Evaluator
from .memories import Memory
from .steps import PADDING


def _block(type: lang.Type) -> tuple[int, int]:
    """How many outputs a lane sums at once, and how many inputs it takes at a time; `PADDING` at most, together."""
    target = lang.target()
    if target.is_cpu:
        return (16, 4) if target.vector_bytes >= max(64, lang.Team().size * type.itemsize) else (8, 2)
    return (32, 8) if type == lang.F32 else (16, 4)


def convolve(e: Evaluator, place: int) -> Memory:
    """Each channel of one operand is convolved with the other's values, so factors pass through."""
    shape, a, b, first = e.steps[place][1], *map(e.get, e.steps[place][2:])
    outputs, inputs = _block(e.type)
    out, taps = e.allocate(place, shape, a.channels + b.channels - 1, PADDING), b.size - 2 * PADDING

    def one_channel(of_a: Operand, of_b: Operand, of_out: Operand) -> None:
        for start in lang.count(0, out.size, outputs):
            sums, lag = [Var(0, e.type) for _ in range(outputs)], first.value + start
            for j in lang.count(lang.maximum(lag - taps + 1, 0), lang.minimum(a.size, lag + outputs), inputs):
                window = {k: b.read(of_b, (lag - j + PADDING) + k) for k in range(1 - inputs, outputs)}
                for t in range(inputs):
                    entry = a.read(of_a, lang.minimum(j + t, a.size - 1))
                    entry = select(j + t < a.size, entry, 0) if t else entry
                    for k, total in enumerate(sums):
                        total.value = lang.mad(entry, window[k - t], total.value)
            for k, total in enumerate(sums):
                out.write(of_out, start + k, total.value)

    for channel in lang.count(0, a.channels):
        one_channel(channel, 0, channel)
    if b.channels > 1:
        for channel in lang.count(1, b.channels):
            one_channel(0, channel, channel + (a.channels - 1))
    for key in sorted({*a.terms, *b.terms}):
        of_b = [(factor, channel and channel + a.channels - 1) for factor, channel in b.terms.get(key, ())]
        out.terms[key] = [*a.terms.get(key, ()), *of_b]
    return out
