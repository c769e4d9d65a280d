"""Fitted curves at their points, in float64: values, residuals and R², and the summaries of x that a model reads."""

import math
from typing import NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays.access import decode, storage_type, unravel
from ..._expr.derivative import Differentiated
from ..._expr.graph import Expression
from ..._lang import F64, I64, Value, Var, select
from ..maths.problem import SharedNumbers, Vector

POINTWISE = ("predict", "residuals")  # the other tasks give a number for each fit
RECORD_SIZE = 5  # the most numbers that a segment leaves for `merge_segments`


class Strided(NamedTuple):
    """An array with the axes of the fits and then of the points.

    Its name is "params", "input3" or "array0" after a leaf of the expression, "y", y's "mask", or "out".
    """

    name: str
    dtype: np.dtype
    per_fit: bool
    steps: tuple[int | None, ...]  # along each axis of the points; None if it is passed at run time


class EvaluationSpec(NamedTuple):
    task: str  # "predict", "residuals" or "r_squared"; or "min", "max" or "mean", of y alone
    expression: Expression
    arrays: tuple[Strided, ...]
    batch_axes: int
    type: np.dtype  # of the result
    index_type: np.dtype  # counts the fits and one fit's points; offsets always have 64 bits
    team_size: int
    is_segmented: bool


class _Moments:
    """Its record is a count, a centre, the sums of the distances from that and of their squares, and Σ residual².

    A lane centres on its first value and a team on its mean, so a large offset cancels nothing.
    """

    def __init__(self, task: str) -> None:
        self._task, self._held = task, [Var(0, F64) for _ in range(RECORD_SIZE)]

    @staticmethod
    def of_point(y: Value, residual: Value) -> Vector:
        zero = lang.constant(0, F64)
        return [lang.constant(1, F64), y, zero, zero, residual * residual]

    @staticmethod
    def _about(centre: Value, record: Vector) -> Vector:
        count, own, first, second, squares = record
        moved = first + count * (own - centre)
        return [moved, second + (own - centre) * (first + moved), squares]

    def add(self, record: Vector) -> None:
        count, centre, *sums = self._held
        with lang.when(~lang.is_nan(record[-1]) & (record[0] > 0)):
            centre.value = select(count.value == 0, record[1], centre.value)
            count.value += record[0]
            for total, term in zip(sums, self._about(centre.value, record), strict=True):
                total.value += term

    def total(self, team: lang.Team) -> Vector:
        own = [variable.value for variable in self._held]
        count, total = team.sum([own[0], own[0] * own[1] + own[2]])
        mean = total / count
        return [count, mean, *team.sum(self._about(mean, own))]

    def result(self, record: Vector) -> Value:
        _, mean, _, spread, squares = record
        return mean if self._task == "mean" else 1 - squares / spread


class _Extreme:
    """Its record is the least or the greatest value, and NaN while there is none."""

    def __init__(self, task: str) -> None:
        self._pick, self._held = lang.minimum if task == "min" else lang.maximum, Var(math.nan, F64)

    @staticmethod
    def of_point(y: Value, residual: Value) -> Vector:
        return [y]

    def _better(self, a: Value, b: Value) -> Value:
        return select(lang.is_nan(a), b, self._pick(a, b))

    def add(self, record: Vector) -> None:
        self._held.value = self._better(self._held.value, record[0])

    def total(self, team: lang.Team) -> Vector:
        return team.reduce_each([self._held.value], self._better)

    def result(self, record: Vector) -> Value:
        return record[0]


def _statistic(task: str) -> _Moments | _Extreme:
    return _Extreme(task) if task in ("min", "max") else _Moments(task)


class _Fit:
    """One fit's share of the arrays, and its model with all that depends on no point computed."""

    def __init__(self, spec: EvaluationSpec, fit: Value) -> None:
        self._spec, self._arrays = spec, {array.name: array for array in spec.arrays}
        self._bases = dict.fromkeys(self._arrays, lang.constant(0, I64))
        lengths = [lang.scalar(f"batch{axis}", fit.type) for axis in range(1, spec.batch_axes)]
        for axis, index in enumerate(unravel(fit, lengths)):
            for name in (array.name for array in spec.arrays if array.per_fit):
                self._bases[name] += index.to(I64) * lang.scalar(f"{name}_batch{axis}", I64)
        constants: dict[int, Value] = {}
        for k in (step[1] for step in spec.expression if step[0] == "input"):
            if (name := f"input{k}") not in self._arrays:
                constants[k] = self._load("params", self._bases["params"] + lang.scalar("params_step", I64) * k)
            elif set(self._arrays[name].steps) == {0}:
                constants[k] = self._load(name, self._bases[name])
        if spec.expression:
            self._model = Differentiated(spec.expression, F64, {}, SharedNumbers(F64), constants)

    def place(self, name: str, point: Value) -> Value:
        place, steps = self._bases[name], self._arrays[name].steps
        lengths = [lang.scalar(f"points{axis}", point.type) for axis in range(1, len(steps))]
        for axis, (index, step) in enumerate(zip(unravel(point, lengths), steps, strict=True)):
            place += index.to(I64) * (lang.scalar(f"{name}_step{axis}", I64) if step is None else step)
        return place

    def _load(self, name: str, place: Value) -> Value:
        dtype = self._arrays[name].dtype
        return decode(lang.buffer(name, storage_type(dtype))[place], dtype)

    def _at(self, name: str, point: Value) -> Value:
        return self._load(name, self.place(name, point))

    def _leaves(self, kind: str, point: Value) -> dict[int, Value]:
        names = {step[1]: f"{kind}{step[1]}" for step in self._spec.expression if step[0] == kind}
        return {k: self._at(name, point) for k, name in names.items() if name in self._arrays}

    def fitted(self, point: Value) -> Value:
        """Rounded to the parameters' type, so that a residual is exactly y less the prediction."""
        value, _ = self._model.at(self._leaves("input", point), self._leaves("array", point))  # type: ignore[arg-type]
        return lang.no_fuse(value).to(self._arrays["params"].dtype)

    def y(self, point: Value, type: lang.Type) -> Value:
        y = self._at("y", point).to(type)
        return select(self._at("mask", point), math.nan, y) if "mask" in self._arrays else y


def evaluate_curves(spec: EvaluationSpec) -> None:
    """A team takes a fit, or a segment of one. Neighbouring teams have neighbouring fits."""
    team, out = lang.Team(spec.team_size), lang.buffer("out", spec.type)
    fits, problems, points, length = (
        lang.scalar(name, spec.index_type) for name in ("fits", "problems", "points", "segment_length")
    )
    zero = lang.constant(0, spec.index_type)
    for problem, is_real in team.problems(zero, problems):
        number, start = (problem % fits, problem // fits * length) if spec.is_segmented else (problem, zero)
        fit, stop = _Fit(spec, number), select(is_real, lang.minimum(start + length, points), 0)
        if spec.task in POINTWISE:
            for point in team.share(stop, start):
                fitted = fit.fitted(point).to(spec.type)
                out[fit.place("out", point)] = fitted if spec.task == "predict" else fit.y(point, spec.type) - fitted
            continue
        statistic = _statistic(spec.task)
        for point in team.share(stop, start):
            y = fit.y(point, F64)
            statistic.add(statistic.of_point(y, y - fit.fitted(point).to(F64) if spec.expression else y))
        record = statistic.total(team)
        with lang.when(is_real & team.is_leader):
            if spec.is_segmented:
                for k, value in enumerate(record):
                    lang.buffer("records", F64)[problem.to(I64) * RECORD_SIZE + k] = value
            else:
                out[problem] = statistic.result(record).to(spec.type)


def merge_segments(task: str, type: np.dtype) -> None:
    """A group makes one fit's result from the records of its segments."""
    team, fit, statistic = lang.Team(), lang.group().to(I64), _statistic(task)
    for segment in team.share(lang.scalar("segments", I64)):
        first = (segment * lang.scalar("fits", I64) + fit) * RECORD_SIZE
        statistic.add([lang.buffer("records", F64)[first + k] for k in range(RECORD_SIZE)])
    result = statistic.result(statistic.total(team))
    with lang.when(team.is_leader):
        lang.buffer("out", type)[fit] = result.to(type)
