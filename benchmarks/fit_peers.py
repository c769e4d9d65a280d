"""The fits as one would write them by hand in JAX and in SciPy."""

import numpy as np


def spot(xy, amplitude, x0, y0, width, offset):
    x, y = xy
    return amplitude * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + offset


def spot_rows(numpy, xy, amplitude, x0, y0, width, offset):
    """The model and its Jacobian's columns."""
    dx, dy = xy[0] - x0, xy[1] - y0
    squared = dx * dx + dy * dy
    shape = numpy.exp(squared * (-0.5 / width**2))
    slope = shape * (amplitude / width**2)
    return amplitude * shape + offset, [shape, slope * dx, slope * dy, slope * squared / width, numpy.ones_like(shape)]


def decay_rows(numpy, t, a, k, c):
    shape = numpy.exp(-k * t)
    return a * shape + c, [shape, -a * t * shape, numpy.ones_like(shape)]


def circle_rows(numpy, points, x0, y0, r):
    dx, dy = points[..., 0] - x0, points[..., 1] - y0
    distance = numpy.sqrt(dx * dx + dy * dy)
    return r - distance, [dx / distance, dy / distance, numpy.ones_like(distance)]


def scipy_loop(rows, x, ys, starts, tol):
    from scipy.optimize import curve_fit

    def model(x, *p):
        return rows(np, x, *p)[0]

    def jacobian(x, *p):
        return np.array(rows(np, x, *p)[1]).T

    x = np.asarray(x, float)
    return np.array([curve_fit(model, x, y, p0, jac=jacobian, ftol=tol)[0] for y, p0 in zip(ys, starts, strict=True)])


def _solve(jnp, matrix, vector):
    """Cholesky, unrolled: JAX's batched solvers are many times slower at this size."""
    size, low = len(vector), {}
    for j in range(size):
        for i in range(j, size):
            rest = matrix[i][j] - sum(low[i, k] * low[j, k] for k in range(j))
            low[i, j] = 1 / jnp.sqrt(rest) if i == j else rest * low[j, j]
    half, step = [], {}
    for i in range(size):
        half.append((vector[i] - sum(low[i, k] * half[k] for k in range(i))) * low[i, i])
    for i in reversed(range(size)):
        step[i] = (half[i] - sum(low[k, i] * step[k] for k in range(i + 1, size))) * low[i, i]
    return jnp.stack([step[i] for i in range(size)])


def jax_fitter(jax, rows, passes, in_axes):
    """`fit(x, y, p0)`: a fixed number of Gauss-Newton steps, with no damping, status or test of convergence."""
    jnp = jax.numpy

    def fit(x, y, start):
        def step(p, _):
            value, columns = rows(jnp, x, *p)
            matrix = [[jnp.sum(a * b) for b in columns[: i + 1]] for i, a in enumerate(columns)]
            return p + _solve(jnp, matrix, [jnp.sum(column * (y - value)) for column in columns]), None

        return jax.lax.scan(step, start, length=passes)[0]

    return jax.jit(jax.vmap(fit, in_axes) if in_axes else fit)
