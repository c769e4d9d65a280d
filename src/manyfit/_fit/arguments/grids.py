"""Finding that a shared x repeats its values, as on a grid, where that spares the model much of its work."""

import math

import numpy as np

from ..._arrays import View
from ..._expr.separable import Table, cost_of, steps_by_predictor
from ..maths.problem import SharedNumbers
from .intake import SMALL, Columns
from .parameters import Sources
from .predictors import Binding

_LEAST_COST = 25  # of the steps that a table replaces; below that they are as quick as reading it
_LEAST_FITS, _LEAST_REPEATS, _MOST_VALUES = 16, 4, 32


def tables_for(sources: Sources, binding: Binding, x_columns: Columns, size: int) -> tuple[tuple[Table, ...], Columns]:
    """The tables, and a column for each with the points' places in it. Their values go to `sources`."""
    intake, axes, tables, columns = sources.intake, sources.intake.axes, list[Table](), Columns()
    if intake.grouping is not None or math.prod(axes.batch) < _LEAST_FITS or not 0 < axes.length <= SMALL:
        return (), []
    for input, places in steps_by_predictor(binding.expression, size).items():
        _, view = x_columns[input - size]
        is_at_hand = view.queue is None and view.dtype.kind in "biuf" and not axes.is_per_fit(view)
        if not is_at_hand or cost_of(binding.expression, places) < _LEAST_COST or len(binding.reads) < 2:
            continue
        values, rows = np.unique(view[(0,) * len(axes.batch)].numpy(), return_inverse=True)
        if len(values) <= min(_MOST_VALUES, axes.length // _LEAST_REPEATS):
            first, array = sources.number(len(values)).place, len(binding.arrays) + len(tables)
            sources.numbers += map(float, values)
            tables.append(Table(input, first, 8 if len(values) <= 8 else _MOST_VALUES, array))
            columns.append(("array", View.of(rows.astype(np.uint8).reshape(axes.points)).broadcast(view.shape)))
    if tables:  # they are read at run-time places, so the numbers must reach into their buffer
        sources.numbers += [0.0] * len(SharedNumbers.ARGUMENTS)
    return tuple(tables), columns
