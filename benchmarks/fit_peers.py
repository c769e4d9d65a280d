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


def peaks(x, *p):
    return peak_rows(np, x, *p)[0]


def peak_rows(numpy, x, offset, *p):
    value, columns = offset, [numpy.ones_like(x)]
    for a, center, width in zip(p[::3], p[1::3], p[2::3], strict=True):
        z = (x - center) / width
        shape = numpy.exp(-(z**2))
        slope = shape * z * (2 * a / width)
        value, columns = value + a * shape, [*columns, shape, slope, slope * z]
    return value, columns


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


def jax_fitter(jax, rows, passes, in_axes, bounds=None, poisson=False):
    """`fit(x, y, p0)`: a fixed number of Gauss-Newton steps, with no damping, status or test of convergence."""
    jnp = jax.numpy

    def fit(x, y, start):
        def step(p, _):
            value, columns = rows(jnp, x, *p)
            weighted = [column / value for column in columns] if poisson else columns
            matrix = [[jnp.sum(a * b) for b in columns[: i + 1]] for i, a in enumerate(weighted)]
            gradient = [jnp.sum(column * (y - value)) for column in weighted]
            if bounds is None:
                return p + _solve(jnp, matrix, gradient), None
            for j, (low, high) in enumerate(bounds.T):  # a huge diagonal holds a parameter on its bound
                is_held = ((p[j] <= low) & (gradient[j] < 0)) | ((p[j] >= high) & (gradient[j] > 0))
                matrix[j][j] = jnp.where(is_held, 1e30, matrix[j][j])
            return jnp.clip(p + _solve(jnp, matrix, gradient), *bounds), None

        return jax.lax.scan(step, start, length=passes)[0]

    return jax.jit(jax.vmap(fit, in_axes) if in_axes else fit)
