"""A traced model in which a point may depend on others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _lang as lang
from ..._expr.curves.evaluator import Settings
from ..._expr.curves.in_kernel import CurveInKernel, arguments_of, scratch_length
from ..._expr.curves.ode import TOLERANCES
from ..._expr.curves.steps import LOOPS, Program
from ..._expr.graph import Expression
from ..._lang import Value
from .problem import Accuracy, Linearisation, Point, Problem, Row, Vector

_ROUNDINGS = 16  # that sums and recurrences leave in a value, as a rule


@dataclass(frozen=True)
class WholeCurve(Problem):
    """A fit's own inputs are rows of the job's tables, from `first_table` on."""

    expression: Expression
    parameter_count: int
    free: tuple[int, ...]
    first_table: int = 0
    may_be_stiff: bool = False
    needs_float64: bool = False
    nudged: tuple[int, ...] = ()  # taken a few roundings higher, off a point at which no slope shows

    mixes_points = True

    @property
    def size(self) -> int:
        return self.parameter_count

    @property
    def rows_per_point(self) -> int:  # type: ignore[override]
        return 2 if self.expression[self.expression[-1][1]][0] == "complex" else 1

    @property
    def is_serial(self) -> bool:
        """Whether a team's lanes would each repeat a loop over the whole curve."""
        return any(step[0] in (*LOOPS, "stored", "listed", "convolution") for step in self.expression)

    def scratch_length(self, program: Program, team: int = 1) -> int:
        return scratch_length(program, Settings(lang.F64, team, self.may_be_stiff), self.size, self.free)

    def in_kernel(self, parameters: Vector, own: Callable[[int, Value], Value], team: int) -> CurveInKernel:
        settings = Settings(parameters[0].type, team, self.may_be_stiff)
        step = 4 * float(np.finfo(settings.type).eps)
        parameters = [
            p + (abs(p) * step + 1e-30) if j in self.nudged and j in self.free else p for j, p in enumerate(parameters)
        ]
        return CurveInKernel(self.expression, settings, parameters, self.free, own)

    def rows_with(self, parameters: Vector, own: Callable[[int, Value], Value], team: int) -> Linearisation:
        curve = self.in_kernel(parameters, lambda k, i: own(self.first_table + k, i), team)

        def at(point: Point) -> list[Row]:
            components = curve.stand_ins() if point.index is None else curve.at(point.index)
            return [Row(y - value, parts, value) for y, (value, parts) in zip(point.y, components, strict=True)]

        return Linearisation(curve.factors, at)

    def accuracy(self, type: lang.Type) -> Accuracy:
        error = lang.scalar("model_error", type)
        return Accuracy(error, error)


def arguments_for(program: Program, type: lang.Type, place: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """Of the kernels that fit it in that type."""
    solved = np.clip(program.tolerance, *TOLERANCES[type]) if program.tolerance else 0.0
    error = float(max(2 * solved, _ROUNDINGS * float(np.finfo(type).eps)))
    return arguments_of(program, type, place) | {"model_error": error}
