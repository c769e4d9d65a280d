"""`fit_circle`, `fit_sphere` and `fit_circle_3d`."""

from typing import Any

from ..._backends import Device
from ..results.result import FitResult
from .call import fit


def fit_circle(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True, tol: float | None = None,
    max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None,
    progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the circle `x0, y0, r` that minimises the orthogonal distances to the points, or many such circles.

    Args:
        points: Shape `(*batch, n, 2)`, or complex `(*batch, n)`. A third column is allowed if it is constant.
        p0: A start, shared or per fit. None is needed.
        method: `"algebraic"` returns the one-pass fit that is otherwise the start; for a circle, Taubin's.
        sigma: The standard deviation of each point's distance from the circle; broadcasts to `(*batch, n)`.
        loss, f_scale: A robust loss needs `f_scale`, the distance at which outliers begin, in the points' units.
        starts: Starts after the first pass through random minimal sets of points. With `loss="cauchy"`, 64 of them
            find a circle among as much clutter.

    The other arguments are those of `curve_fit`. Points on a straight line give the status `SINGULAR`.
    """
    return fit({**locals(), "shape": "circle"})


def fit_sphere(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True, tol: float | None = None,
    max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None,
    progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the sphere `x0, y0, z0, r` to points of shape `(*batch, n, 3)`. The arguments are those of `fit_circle`."""
    return fit({**locals(), "shape": "sphere"})


def fit_circle_3d(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    loss: str = "linear", f_scale: float | None = None, groups: Any = None, where: Any = None, starts: int = 1,
    seed: int = 0, covariance: bool = True, tol: float | None = None, max_iter: int | None = None,
    maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit a circle in space, `x0, y0, z0, nx, ny, nz, r`, to points of shape `(*batch, n, 3)`.

    As in metrology, the circle lies in the plane that is nearest to the points; under a robust loss, plane and circle
    are fitted together. The normal has length one, and its largest component is positive. Each point gives two degrees
    of freedom. The arguments are those of `fit_circle`.
    """
    return fit({**locals(), "shape": "circle_3d"})
