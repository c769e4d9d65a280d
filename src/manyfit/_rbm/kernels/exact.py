"""The exact partition function: every state of the smaller layer, with the other summed out.

log Z = log Σₛ exp(a·s + Σⱼ softplus(bⱼ + wⱼ·s))
"""

from ... import _lang as lang
from ..._lang import I32, I64, Team, Value, Var, maths
from ..._sizes import ceil_div
from ..maths.layout import Sizes
from .operands import Matrix

_OWN_UNITS = 3  # a lane takes all states of these, which share the rest of each sum
_FACTORS = 64  # each at most 2, multiplied together for one logarithm


def groups_per_machine(small: int, lanes: int) -> int:
    return ceil_div(2 ** max(0, small - _OWN_UNITS), lanes)


def exact_kernel(sizes: Sizes, type: lang.Type) -> None:
    """Each group stores the logarithm of its states' share of Z."""
    team, small, large = Team(), min(sizes.visible, sizes.hidden), max(sizes.visible, sizes.hidden)
    own, each = min(small, _OWN_UNITS), groups_per_machine(small, Team().size)
    group = lang.scalar("first_group", I64) + lang.group()
    start = group // each * ((sizes.visible + 1) * sizes.pitch)
    matrix = Matrix(lang.buffer("parameters", sizes.type), start, sizes.visible + 1, sizes.pitch)
    number = (group % each).to(I32) * team.size + team.lane
    others = [((number >> k) & 1).to(type) for k in range(small - own)]

    def totals(unit: Value | int) -> list[Value]:
        """The input of a unit of the larger layer, in each of this lane's states."""
        weights = [matrix[(k, unit) if small == sizes.visible else (unit, k)].to(type) for k in range(small + 1)]
        sums = [weights[small]]
        for state, weight in zip(others, weights[own:small], strict=True):
            sums[0] = lang.mad(state, weight, sums[0])
        for weight in weights[:own]:
            sums += [total + weight for total in sums]
        return sums

    logs = [Var(total) for total in totals(large)]
    for first in lang.count(0, large, _FACTORS):
        products = [Var(1, type) for _ in logs]
        for unit in lang.count(first, lang.minimum(first + _FACTORS, large)):
            for log, product, total in zip(logs, products, totals(unit), strict=True):
                log.value += lang.maximum(total, 0)
                product.value *= 1 + maths.exp(-abs(total))
        for log, product in zip(logs, products, strict=True):
            log.value += maths.log(product.value)
    # Spare lanes repeat real states, so they may join in the maximum.
    largest = logs[0].value
    for log in logs[1:]:
        largest = lang.maximum(largest, log.value)
    largest = team.max(largest)
    share = sum((maths.exp(log.value - largest) for log in logs), lang.constant(0, type))
    (total,) = team.sum([lang.select(number < 2 ** (small - own), share, 0)])
    with lang.when(team.is_leader):
        lang.buffer("shares", type)[lang.group()] = largest + maths.log(total)
