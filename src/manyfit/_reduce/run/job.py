"""A reduction as the passes take it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._arrays.view import Shape
from ..kernels.sources import Elements
from ..maths.statistic import Statistic
from ..plan.layout import Axis


@dataclass(frozen=True, eq=False)
class Job:
    """Complex numbers count as one more kept axis, the last, of length two."""

    statistic: Statistic
    source: Elements
    shape: Shape
    out_strides: Shape  # zero along the reduced axes
    index_strides: Shape
    length: int  # of a slice
    ddof: float
    outputs: dict[str, tuple[Shape, np.dtype]]  # as the caller gets them
    is_complex: bool
    needs_float64: bool
    work: float
    nbytes: int  # of the first operand
    quantiles: tuple[float, ...] = ()  # they make the first axes of the outputs
    labels: int | None = None  # into so many groups the one reduced axis is divided

    def arguments(self, first_index: int = 0) -> dict[str, float]:
        return {"length": self.length, "ddof": self.ddof, "first_index": first_index}

    def axes(self, shape: Shape, strides: Sequence[Shape], out_strides: Shape) -> tuple[Axis, ...]:
        """Of a piece of the operands."""
        by_operand = zip(*strides, out_strides, self.index_strides, strict=True)
        return tuple(map(Axis, shape, by_operand)) or (Axis(1, (0,) * (len(strides) + 2)),)
