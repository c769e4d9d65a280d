"""A model's trace, evaluated in NumPy, so that no kernel is compiled."""

import numpy as np

from manyfit._arrays import Call
from manyfit._expr.in_numpy import evaluate_in_numpy
from manyfit._fit.arguments.axes import axes_of
from manyfit._fit.arguments.binding import bind
from manyfit._fit.arguments.intake import Intake
from manyfit._fit.arguments.signature import describe

T, START = np.linspace(0.1, 4, 40), [2.1, 1.25]


def bound(model, x=T, shape=T.shape, start=START, axis=-1, is_complex=False):
    """The binding and its columns, for a y of that shape."""
    intake = Intake.of(Call(np.zeros(shape), "cpu"), axes_of("y", shape, axis), None, is_complex)
    given = {"model": model, "p0": list(start), "fixed": None, "bounds": None}
    return bind(intake, describe(model, x, list(start)), x, given)[:2]


def value_of(binding, columns, row):
    """What a kernel would compute from these columns."""
    reads, arrays = ([view.numpy().astype(float) for each, view in columns if each == role] for role in ("x", "array"))
    return evaluate_in_numpy(binding.expression, [*np.asarray(row, float), *reads], binding.numbers, arrays)
