"""A model that is called on the host, as the phases see it: a table of its values and slopes at each task's trial."""

from dataclasses import dataclass

from ... import _lang as lang
from ..._lang import F64, I32, I64
from ..maths.problem import Accuracy, Linearisation, Point, Problem, Row, Vector


@dataclass(frozen=True)
class Called(Problem):
    """In `model_table` a task has a row of values, and then one of slopes for each parameter. A complex number takes
    two places. A point's first array holds its number within its fit. In `model_accuracy` a task has an `Accuracy`."""

    parameter_count: int
    rows_per_point: int

    @property
    def size(self) -> int:
        return self.parameter_count

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        def at(point: Point) -> list[Row]:
            table, length = lang.buffer("model_table", F64), lang.scalar("model_row", I64)
            task = (lang.group() // lang.scalar("segments", I32)).to(I64)
            first = task * (length * (1 + self.size)) + point.arrays[0].to(I64) * self.rows_per_point
            entries = [[table[first + length * j + k] for j in range(1 + self.size)] for k in range(len(point.y))]
            return [Row(y - value, parts, value) for y, (value, *parts) in zip(point.y, entries, strict=True)]

        return Linearisation([lang.constant(1, F64)] * self.size, at)

    def accuracy(self, type: lang.Type) -> Accuracy:
        known = lang.buffer("model_accuracy", F64)
        return Accuracy(known[2 * lang.group()], known[2 * lang.group() + 1])
