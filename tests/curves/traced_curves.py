"""A whole curve's trace and its kernel's values, as the product makes them before it compares."""

import numpy as np

from manyfit._fit.arguments.host.real_x import Reading
from manyfit._fit.arguments.whole.tracing import Inputs, traced
from manyfit._fit.maths.whole_curve import WholeCurve
from manyfit._fit.run.whole_curve import curves_of


def program_of(function, x, count=3):
    return traced(
        function, Inputs.of(x, Reading(), (), (0,)), count, np.shape(function(x, *[0.7] * count)), False, 2.0**-52, True
    ).program


def kinds_of_steps(function, x, count=3):
    return {step[0] for step in program_of(function, x, count).expression}


def values_and_slopes(function, x, rows):
    program, size = program_of(function, x, rows.shape[1]), rows.shape[1]
    return curves_of(WholeCurve(program.expression, size, tuple(range(size)), may_be_stiff=True), program, rows, [])


def assert_agrees(function, x, rows):
    """Differences are of the function itself, over two steps, since a kink may lie within one."""
    found, is_solved = values_and_slopes(function, x, rows), program_of(function, x, rows.shape[1]).tolerance > 0

    def call(row):
        return np.ravel(function(x.copy(), *row))

    for row, ours in zip(rows, found, strict=True):
        size = abs(expected := call(row)).max()
        np.testing.assert_allclose(
            ours[:, 0], expected, rtol=0, atol=(1e-7 if is_solved else 1e-11) * size, equal_nan=False
        )
        for j, unit in enumerate(np.eye(len(row))):
            steps = (1e-3, 1e-4) if is_solved else (1e-5, 1e-7)
            errors = [abs((call(row + h * unit) - call(row - h * unit)) / (2 * h) - ours[:, 1 + j]) for h in steps]
            assert np.minimum(*errors).max() <= (1e-4 if is_solved else 1e-6) * max(size, abs(ours[:, 1 + j]).max()), j
