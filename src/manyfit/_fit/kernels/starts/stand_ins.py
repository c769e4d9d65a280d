"""The curve that a search for peaks fits to a sketch: the model's own, in terms that suit any x and any start.

Its parameters are, in order:

- the coefficients of Chebyshev polynomials;
- for each decay, how much it rises from end to end and its rate, which may pass through zero;
- for each parameter of any other term, its change from the start, in units of that start;
- for each peak, its height, centre and half width, and the Lorentzian's share in it unless all peaks have the same.
  Which of the model's terms a peak is can then be settled afterwards.
"""

import itertools
import math

from .... import _lang as lang
from ...._expr.derivative import Differentiated
from ...._lang import F32, Operand, Value, maths, select
from ...maths.linear import add_up
from ...maths.models.terms import SHAPES, Terms
from ...maths.problem import Curve, Linearisation, Point, Row, SharedNumbers, Vector
from ..points import fit_number
from ..spec import KernelSpec
from .sketch import Sketch

_SLOWEST, _FASTEST = 0.1, 60.0  # of rates, over the whole span: the one loses digits, and the other may overflow


def within(value: Value, low: Operand, high: Operand) -> Value:
    return lang.minimum(lang.maximum(value, low), high)


def limits(spec: KernelSpec, fit: Value, j: int, *, or_start: bool = False) -> tuple[Value, Value]:
    """Where the user wants parameter j: at its fixed value, or within its bounds; or else at its start, if so asked."""
    options = spec.options
    if j in options.fixed or (or_start and options.start[j].kind != "prepared"):
        return (given := fit_number(spec, options.start[j], fit)), given
    if options.bounds:
        return fit_number(spec, options.bounds[j][0], fit), fit_number(spec, options.bounds[j][1], fit)
    return lang.constant(-math.inf, spec.attempt.type), lang.constant(math.inf, spec.attempt.type)


class StandIns:
    def __init__(self, spec: KernelSpec, fit: Value, sketch: Sketch, terms: Terms, starts: Vector) -> None:
        self._spec, self._sketch, self._terms, self._type = spec, sketch, terms, spec.attempt.type
        self._count = len(starts)
        self._starts = [within(starts[j], *limits(spec, fit, j, or_start=True)) for j in terms.others]
        self._units = [select(start == 0, 1, abs(start)) for start in self._starts]
        self._room = [
            [((limit - start) / unit).to(F32) for limit in limits(spec, fit, j)]
            for j, start, unit in zip(terms.others, self._starts, self._units, strict=True)
        ]
        shapes = {SHAPES[kind] for kind, _ in terms.peaks}
        self.shape = shapes.pop() if shapes in ({0}, {1}) else None
        self.each = 3 + (self.shape is None)  # parameters of a peak
        self._decays = range(first := len(terms.powers) + 1, first := first + 2 * len(terms.decays), 2)
        self._others = range(first, first := first + len(terms.others))
        self.size = first + self.each * len(terms.peaks)
        self.peaks = range(first, self.size, self.each)

    def start(self) -> list[float]:
        rates = [[0, 3 * 4.0**k / len(self._decays)] for k in reversed(range(len(self._decays)))]
        peak = [0, 0.5, 0.1, 0.5][: self.each]
        return [*[0] * self._decays.start, *itertools.chain(*rates), *[0] * len(self._others), *peak * len(self.peaks)]

    def each_peak(self, p: Vector) -> list[Vector]:
        return [p[j : j + self.each] for j in self.peaks]

    def strides(self, p: Vector) -> list[Value | None]:
        """How far each parameter may go in one step, if there is a limit."""
        strides: list[Value | None] = [None] * self.size
        for j in self._decays:
            strides[j + 1] = 1.5 + 0.6 * abs(p[j + 1])
        for j in self.peaks:
            strides[j + 1 : j + self.each] = [p[j + 2], 0.6 * p[j + 2], lang.constant(0.5, F32)][: self.each - 1]
        return strides

    def held(self) -> set[int]:
        return {j for j, own in zip(self._others, self._terms.others, strict=True) if own in self._spec.options.fixed}

    def allowed(self, p: Vector) -> Vector:
        """The nearest parameters that make sense."""
        p = list(p)
        for j in self._decays:
            p[j + 1] = maths.copysign(within(abs(p[j + 1]), _SLOWEST, _FASTEST), p[j + 1])
        for j, room in zip(self._others, self._room, strict=True):
            p[j] = within(p[j], *room)
        for j in self.peaks:
            p[j + 1], p[j + 2] = within(p[j + 1], -0.1, 1.1), within(p[j + 2], 1e-7, 0.6)
            p[j + 3 : j + self.each] = [within(share, -0.3, 1.3) for share in p[j + 3 : j + self.each]]
        return p

    def _other_values(self, p: Vector) -> dict[int, Value]:
        changes = zip(self._terms.others, self._starts, self._units, self._others, strict=True)
        return {own: start + unit * p[j].to(self._type) for own, start, unit, j in changes}

    def rows(self, p: Vector) -> Linearisation:
        """Weighted."""
        sketch, one, problem = self._sketch, lang.constant(1, F32), self._spec.attempt.problem
        factors = [one] * self.size
        ends = {j: maths.exp(-p[j + 1]) for j in self._decays}
        scales = {j: 1 / (1 - end) for j, end in ends.items()} | {j: 1 / p[j + 2] for j in self.peaks}
        for j in self._decays:
            factors[j + 1] = p[j] * scales[j]
        for j in self.peaks:
            factors[j + 1 : j + self.each] = [2 * p[j] * scales[j], 2 * p[j] * scales[j], p[j]][: self.each - 1]
        if self._others:  # the whole model, with its known terms at zero
            assert isinstance(problem, Curve)
            others, widths = self._other_values(p), {j + 2 for _, j in self._terms.peaks}
            rest = {j: lang.constant(j in widths, self._type) for j in range(self._count) if j not in others}
            model = Differentiated(problem.expression, self._type, others, SharedNumbers(self._type), rest)
            for j, factor, unit in zip(self._others, model.factors, self._units, strict=True):
                factors[j] = (factor * unit / sketch.spread).to(F32)

        def at(point: Point) -> list[Row]:
            assert point.weight is not None
            (x,), parts = point.x, [one, 2 * point.x[0] - 1]
            while len(parts) < self._decays.start:
                parts.append(2 * parts[1] * parts[-1] - parts[-2])
            del parts[self._decays.start :]
            terms = [a * b for a, b in zip(p, parts, strict=False)]
            for j in self._decays:
                decay = maths.exp(-p[j + 1] * x)
                rise = (1 - decay) * scales[j]
                parts += [rise, x * decay - rise * ends[j]]
                terms.append(p[j] * rise)
            if self._others:
                inputs = others | rest | {self._count: sketch.low + sketch.span * x.to(self._type)}
                value, slopes = model.at(inputs, [array.to(self._type) for array in point.arrays])
                value, *slopes = (select(point.weight > 0, v.to(F32), 0) for v in (value / sketch.spread, *slopes))
                parts += slopes
                terms.append(value)
            for j in self.peaks:
                u = (x - p[j + 1]) * scales[j]
                normal, cauchy = maths.exp(u * u * -math.log(2)), maths.reciprocal(1 + u * u)
                pure = [(normal, normal * math.log(2)), (cauchy, cauchy * cauchy)]  # each, and minus its slope by u²
                if self.shape is None:
                    profile, slope = (a + p[j + 3] * (b - a) for a, b in zip(*pure, strict=True))
                else:
                    profile, slope = pure[int(self.shape)]
                parts += [profile, slope * u, slope * u * u, cauchy - normal][: self.each]
                terms.append(p[j] * profile)
            return [Row(point.y[0] - add_up(terms), parts).times(point.weight)]

        return Linearisation(factors, at)

    def ground(self, p: Vector) -> dict[int, Value]:
        """The model's parameters, by their places, but for the peaks'."""
        sketch, terms, found = self._sketch, self._terms, self._other_values(p)
        wide, zero = [each.to(self._type) for each in p], lang.constant(0, self._type)
        slope, level = 2 / sketch.span, -2 * sketch.low / sketch.span - 1
        powers, last, polynomial = [zero] * self._decays.start, [zero], [zero + 1]
        for k, coefficient in enumerate(wide[: self._decays.start]):
            powers[: k + 1] = [a + sketch.spread * coefficient * b for a, b in zip(powers, polynomial, strict=False)]
            columns = itertools.zip_longest(polynomial, [zero, *polynomial], last, fillvalue=zero)
            last, polynomial = polynomial, [(level * a + slope * b) * min(k + 1, 2) - c for a, b, c in columns]
        offset = powers[0] + sketch.level
        for own, j in zip(terms.decays, self._decays, strict=True):
            limit, rate = sketch.spread * wide[j] / (1 - maths.exp(-wide[j + 1])), wide[j + 1] / sketch.span
            found[own], found[own + 1], offset = -limit * maths.exp(rate * sketch.low), rate, offset + limit
        return found | dict(zip(terms.powers, powers[1:], strict=True)) | {self._count - 1: offset}
