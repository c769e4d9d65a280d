"""From a point's plain residuals to what it adds to the normal equations, under each loss.

Whatever the loss, the solver sees a cost whose gradient is -2·Jᵀr and whose curvature is about 2·JᵀJ.
"""

import math
from collections.abc import Callable

from ... import _lang as lang
from ..._lang import F32, I32, Value, maths, select
from ..._lang.maths.basic import FORMATS
from ..._lang.maths.special import scaled_bessel_i
from .linear import add_up
from .problem import Linearisation, Point, Row

# Of z = (r/f_scale)²: ρ, ρ′ and ρ″/ρ′.
_Robust = Callable[[Value], tuple[Value, Value, Value]]


def _huber(z: Value) -> tuple[Value, Value, Value]:
    root, is_inlier = maths.sqrt(z), z <= 1
    return select(is_inlier, z, 2 * root - 1), select(is_inlier, 1, 1 / root), select(is_inlier, 0, -0.5 / z)


def _soft_l1(z: Value) -> tuple[Value, Value, Value]:
    root = maths.sqrt(1 + z)
    return 2 * z / (root + 1), 1 / root, -0.5 / (1 + z)


def _cauchy(z: Value) -> tuple[Value, Value, Value]:
    total = 1 + z
    slope = 1 / total
    return maths.log(total) + (z - (total - 1)) * slope, slope, -slope  # the second term is what 1 + z rounded away


def _arctan(z: Value) -> tuple[Value, Value, Value]:
    slope = 1 / (1 + z * z)
    return maths.arctan(z), slope, -2 * z * slope


def _tukey(z: Value) -> tuple[Value, Value, Value]:
    """The biweight, (1 - (1 - z)³)/3, which is level from z = 1 on."""
    z = lang.minimum(z, 1)
    rest = 1 - z
    return z * (rest + z * z * (1 / 3)), rest * rest, select(rest > 0, -2 / rest, 0)


ROBUST: dict[str, _Robust] = {
    "huber": _huber, "soft_l1": _soft_l1, "cauchy": _cauchy, "arctan": _arctan, "tukey": _tukey,
}  # fmt: skip
# From a start that is further than f_scale from most points, a level loss sees none of them. So starts are first
# followed under a loss that has a slope everywhere, at the share of f_scale that makes it as narrow.
FIRST_UNDER = {"tukey": ("cauchy", 0.4)}
LIKELIHOODS = ("poisson", "rician")  # their noise is known, and their cost is -2·log L but for a term of the data alone
LOSSES = ("linear", *ROBUST, *LIKELIHOODS)
# The Fisher information of a Rician of signal √t is 1/(1 + N(t)/(t·D(t))), to 2e-4. N and D, in rising powers:
_RICIAN_INFORMATION = (1, 2.51479, 0.33331, 0.085615), (1, 2.51312, 0.60103, 0.17123)


def _robust(rows: list[Row], rho: _Robust, curvature_floor: Value) -> list[Row]:
    """A row weighs ρ′ + 2ρ″z in the curvature, as in SciPy, but at least `curvature_floor`·ρ′.

    With a curvature_floor of one this is reweighted least squares, which is safe from far away but closes in slowly.
    """
    scale = lang.scalar("f_scale", curvature_floor.type)
    squares = [(row.residual * maths.reciprocal(scale)) * (row.residual * maths.reciprocal(scale)) for row in rows]
    cost, slope, bend = rho(add_up(squares))
    weighed: list[Row] = []
    for row, square in zip(rows, squares, strict=True):
        share = lang.maximum(curvature_floor, 1 + 2 * bend * square)
        root = maths.sqrt(slope * share)
        own_cost = lang.constant(0, cost.type) if weighed else cost * (scale * scale)
        weighed.append(row.times(root)._replace(residual=row.residual * root * maths.reciprocal(share), cost=own_cost))
    return weighed


def _deviance(data: Value, model: Value) -> Value:
    """2·(m - d + d·log(d/m)), for d ≥ 0 and m > 0.

    With the power of two that brings m nearest to d, log(d/m) = k·log 2 + 2·atanh(s), where s = (d - 2ᵏm)/(d + 2ᵏm) is
    at most a fifth. Near d = m the series' first term would cancel, so there it is taken together (Loader, 2000).
    """
    integer, bits = FORMATS[data.type].integer, FORMATS[data.type].fraction_bits
    k = (data.bits_as(integer) - abs(model).bits_as(integer) + (1 << bits - 1)) >> bits
    scaled = (abs(model).bits_as(integer) + (k << bits)).bits_as(data.type)
    s, excess, k = (data - scaled) * maths.reciprocal(data + scaled), data - model, k.to(I32)
    odd_powers = maths.horner(s * s, [2 / (2 * n + 3) for n in range(5 if s.type == F32 else 11)]) * (s * s * s)
    first = select(k == 0, excess * s, data * (k.to(s.type) * math.log(2) + 2 * s) - excess)
    return 2 * select(data > 0, first + data * odd_powers, model)


def _poisson(row: Row, point: Point) -> Row:
    """Fisher scoring on the deviance, 2·(m - d + d·log(d/m)). A model that is not positive has no finite cost.

    Read noise s adds s² to both, and can still leave d negative. Such a point keeps its pull, (d - m)/m, or the fit
    would be biased: it costs 2·(m + |d|·(1 + log(m/s²))), which goes on straight below m = s² so as to stay positive.
    """
    assert row.model is not None
    model, data = row.model, point.y[0]
    if point.noise is not None:
        model, data = model + point.noise * point.noise, data + point.noise * point.noise
    deficit, data = lang.maximum(-data, 0), lang.maximum(data, 0)
    excess, deviance = data - model, _deviance(data, model)
    if point.noise is not None:
        deficit = select(point.noise > 0, deficit, 0)
        ratio = model * maths.reciprocal(point.noise * point.noise)
        deviance += select(deficit > 0, 2 * deficit * select(ratio > 1, 1 + maths.log(ratio), ratio), 0)
        excess -= select(deficit > 0, deficit * lang.minimum(ratio, 1), 0)
    is_empty = (data == 0) & (model >= 0) & (model < 1e-30)  # a tail that has underflowed, over a bin with no count
    weight = select(is_empty, 0, maths.rsqrt(model))
    cost = select(is_empty, 0, select(model > 0, deviance, float("nan")))
    return Row(excess, row.parts, cost=cost).times(weight)


def _rician(row: Row, point: Point) -> Row:
    """Fisher scoring on (d - m)² - 2·log(exp(-dm)·I₀(dm)), with the magnitudes d and m in units of sigma.

    It pulls m towards d·I₁(dm)/I₀(dm). `row` is unweighted.
    """
    assert row.model is not None
    assert point.weight is not None
    data, model = point.y[0] * point.weight, abs(row.model) * point.weight
    excess, (zeroth, first) = data - model, (scaled_bessel_i(order, data * model) for order in (0, 1))
    square = lang.minimum(model * model, 1e6)
    numerator, denominator = (maths.horner(square, each) for each in _RICIAN_INFORMATION)
    information = square * denominator / (square * denominator + numerator)
    inverse_root = select(square > 1e-30, maths.rsqrt(information), 0)
    pull = (data * (first / zeroth) - model) * inverse_root
    parts = row.times(information * inverse_root * select(row.model < 0, -point.weight, point.weight)).parts
    return Row(pull, parts, cost=lang.maximum(excess * excess - 2 * maths.log(zeroth), 0))


def weighed(
    plain: Linearisation, loss: str = "linear", fixed: tuple[int, ...] = (), curvature_floor: Value | None = None
) -> Linearisation:
    """With sigma and the loss applied. A fixed parameter's column is zero, so no step ever moves it."""
    zero = lang.constant(0, plain.factors[0].type)

    def free(entries: list[Value]) -> list[Value]:
        return [zero if j in fixed else entry for j, entry in enumerate(entries)]

    def at(point: Point) -> list[Row]:
        if loss == "rician":
            return [_rician(row._replace(parts=free(row.parts)), point) for row in plain.at(point)]
        rows = [row._replace(parts=free(row.parts)).times(point.weight) for row in plain.at(point)]
        if loss in ROBUST:
            assert curvature_floor is not None
            return _robust(rows, ROBUST[loss], curvature_floor)
        return [_poisson(rows[0], point)] if loss == "poisson" else rows

    return Linearisation(free(plain.factors), at)
