"""Gaussian priors. Each is one more residual, (mean - p)/sd, which takes no loss."""

import math
from collections.abc import Mapping

from .... import _lang as lang
from ...._lang import I32, Value, select
from ...maths.linear import add_up
from ...maths.problem import NormalEquations, Vector
from ..algebra.base import Summing
from ..points import fit_number
from ..spec import KernelSpec


class Priors:
    """One fit's. An infinite sd says nothing, and one that is not positive makes the input invalid."""

    def __init__(self, known: Mapping[int, tuple[Value, Value]], size: int, type: lang.Type) -> None:
        """`known` has the mean and the sd of some parameters."""
        self._zero = zero = lang.constant(0, type)
        self._means, self.inverse_sds = ([zero] * size for _ in range(2))
        self._invalid, self.count, self.places = zero, lang.constant(0, I32), list(known)
        for j, (mean, sd) in known.items():
            self._means[j], self.inverse_sds[j] = mean, 1 / sd
            self._invalid = select((sd > 0) & lang.is_finite(mean), self._invalid, math.nan)
            self.count += lang.is_finite(sd).to(I32)

    @classmethod
    def of(cls, spec: KernelSpec, fit: Value) -> "Priors":
        """Those of shared parameters are left to the outer solver."""
        own = [prior for prior in spec.options.priors if prior[0] not in spec.options.shared]
        known = {j: (fit_number(spec, mean, fit), fit_number(spec, sd, fit)) for j, mean, sd in own}
        return cls(known, spec.attempt.problem.size, spec.attempt.type)

    def residuals(self, parameters: Vector) -> Vector:
        """Of all parameters, which every lane has."""
        terms = zip(self._means, parameters, self.inverse_sds, strict=True)
        return [(mean - p) * weight if j in self.places else self._zero for j, (mean, p, weight) in enumerate(terms)]

    def cost(self, parameters: Vector) -> Value:
        residuals = self.residuals(parameters)
        return add_up([residuals[j] * residuals[j] for j in self.places] or [self._zero])

    def added_to(self, normal: NormalEquations, algebra: Summing, trial: Vector) -> NormalEquations:
        if not self.places:
            return normal
        parameters, weights = algebra.everywhere(trial), algebra.share(self.inverse_sds)
        residuals = algebra.share(self.residuals(parameters))
        diagonal = [entry + weight * weight for entry, weight in zip(normal.diagonal, weights, strict=True)]
        return normal._replace(
            cost=normal.cost + self.cost(parameters),
            gradient=[entry + w * r for entry, w, r in zip(normal.gradient, weights, residuals, strict=True)],
            diagonal=diagonal,
            matrix=[[*row[:j], diagonal[j], *row[j + 1 :]] for j, row in enumerate(normal.matrix)],
            magnitude=normal.magnitude + self._invalid,
        )
