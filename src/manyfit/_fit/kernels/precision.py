"""Whether a finished fit's type had the digits, and the range, for its model."""

import functools
import operator

import numpy as np

from ... import _lang as lang
from ..._lang import F32, Value, Var, maths, select
from ..maths.linear import faintest
from ..maths.problem import NormalEquations, SharedNumbers, Vector
from ..maths.solver import products, without_outliers
from .algebra.base import Summing
from .points import Points
from .spec import KernelSpec

_ORDINARY = 1e6  # six numbers of this size, or of its inverse, stay within float32's range
_EXTREME = 1e13  # three numbers of this size, or of its inverse, leave float32's range
_ROUNDINGS = 64  # a change of the model by so few is none
_FEW_POINTS, _MANY_POINTS = 2, 64  # for each lane to examine, without such a number and with one


def is_resolved(
    spec: KernelSpec, algebra: Summing, points: Points, normal: NormalEquations, parameters: Vector, reach: Value
) -> Value:
    """Whether the model's rounding, which grows with its terms (`reach` is ‖D·p‖²), leaves the cost meaningful."""
    type, magnitude = spec.attempt.type, spec.attempt.problem.magnitude(normal, parameters)
    cost, epsilon = without_outliers(normal, spec.options.loss), float(np.finfo(type).eps)

    def is_clear(blur: Value, least: float) -> Value:
        """A squared error of `least` roundings of the data is always too small to matter."""
        if spec.attempt.provisional:
            return (blur <= (1e-3 if type == F32 else 1e-12) * cost) | (blur <= magnitude * (least * epsilon) ** 2)
        return (blur <= 1e-6 * (magnitude + cost)) | (magnitude == 0)

    is_sound = is_clear(reach * epsilon**2, 32)
    if type == F32:
        is_sound &= reach + magnitude >= faintest(type)
        if (error := _largest_error(spec, algebra, points, parameters)) is not None:
            is_sound &= is_clear(error * error * normal.count.to(type), 512)
    return is_sound


def have_vanished(
    algebra: Summing, normal: NormalEquations, parameters: Vector, variances: Vector, longest: Vector, reach: Value
) -> Vector:
    """Whether each column of J has shrunk to rounding, as a rate's does when flat data take its amplitude to zero.

    A parameter that is rightly zero is within rounding of zero too. But its column stays near the `longest` that it
    was, or has shrunk with the whole model.
    """
    type, (longest_reach,) = reach.type, algebra.totals(products(longest, parameters, parameters))
    blur = reach * (_ROUNDINGS * float(np.finfo(type).eps)) ** 2
    shrunk = reach * maths.reciprocal(longest_reach) * (1e-8 if type == F32 else 1e-14)
    columns = zip(normal.diagonal, parameters, variances, longest, strict=True)
    return [(p * p <= blur * variance) & (entry < shrunk * most) for entry, p, variance, most in columns]


def is_lost_in_float32(
    algebra: Summing, normal: NormalEquations, parameters: Vector, variances: Vector, spread: Value
) -> Value:
    """Whether rounding a parameter overflows, or moves it by three of its errors and the curve by a hundredth."""
    lost = []
    for p, variance, entry in zip(parameters, variances, normal.diagonal, strict=True):
        error = p - p.to(F32).to(p.type)
        shows = (error * error > 9 * variance * spread) & (error * error * entry > 1e-4 * normal.magnitude)
        lost.append((shows | ~lang.is_finite(error)).to(p.type))
    return algebra.totals(lost)[0] > 0


def _largest_error(spec: KernelSpec, algebra: Summing, points: Points, parameters: Vector) -> Value | None:
    """Among a few of the points, spread evenly. It shows what is lost inside the model, which no derivative does."""
    problem, type, largest = spec.attempt.problem, spec.attempt.type, Var(0, spec.attempt.type)
    everywhere, numbers = algebra.everywhere(parameters), [SharedNumbers(type)[k] for k in problem.numbers]
    is_doubtful = _any_beyond(_ORDINARY, [*numbers, *everywhere])
    with lang.when(is_doubtful | problem.may_cancel(spec.options.fixed), rare=True):
        if (error_at := problem.rounding(everywhere)) is not None:
            wanted = select(_any_beyond(_EXTREME, numbers), _MANY_POINTS, lang.constant(_FEW_POINTS, lang.I32))
            stride = lang.maximum((points.steps + wanted - 1) // wanted, 1)
            for step in lang.count(stride // 2, points.steps, stride):
                point, counts = points.at(step)
                error = error_at(point) if point.weight is None else error_at(point) * point.weight
                largest.value = lang.maximum(largest.value, select(counts, error, 0))
    return None if error_at is None else algebra.team.max(largest.value)


def _any_beyond(limit: float, numbers: Vector) -> Value:
    """Or below its inverse."""
    is_beyond = [(abs(number) > limit) | (abs(number) < 1 / limit) for number in numbers]
    return functools.reduce(operator.or_, is_beyond, lang.constant(False, lang.BOOL))
