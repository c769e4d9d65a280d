"""`fit_circle` and the other shapes."""

from typing import Any

from ..._arrays.kinds import is_from
from ..._backends import Device
from ..results.result import FitResult
from .call import fit


def _fit(shape: str, arguments: dict[str, Any]) -> FitResult:
    given = {**arguments, "shape": shape}
    if any(is_from(given[name], "dask.array", "Array") for name in ("points", "neighbors")):
        from .dask.shapes import in_whole_fits

        given = in_whole_fits(given)
    return fit(given)


def fit_circle(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    neighbors: Any = None, where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True,
    tol: float | None = None, max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None,
    device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the circle `x0, y0, r` that minimises the orthogonal distances to the points, or many such circles.

    Args:
        points: Shape `(*batch, n, 2)`, or complex `(*batch, n)`. A third column is allowed if it is constant.
        p0: A start, shared or per fit. None is needed.
        method: `"algebraic"` returns the one-pass fit that is otherwise the start; for a circle, Taubin's.
            `"minimum_zone"`, `"inscribed"` and `"circumscribed"` give the circles of ISO 12181, without errors.
        sigma: The standard deviation of each point's distance from the circle; broadcasts to `(*batch, n)`.
        loss, f_scale: A robust loss needs `f_scale`, the distance at which outliers begin, in the points' units
            or, with `sigma`, in multiples of that.
        neighbors: Integers `(*batch, k)`, as `KDTree.query` returns them: each fit's points in one cloud, which
            `points` then is. The index n means none, and `sigma` is per point of the cloud.
        starts: Starts after the first pass through random minimal sets of points. With `loss="cauchy"`, 64 of them
            find a circle among as much clutter.

    The other arguments are those of `curve_fit`. Points on a straight line give the status `SINGULAR`.
    """
    return _fit("circle", locals())


def fit_sphere(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    neighbors: Any = None, where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True,
    tol: float | None = None, max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None,
    device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the sphere `x0, y0, z0, r` to points of shape `(*batch, n, 3)`. The arguments are those of `fit_circle`."""
    return _fit("sphere", locals())


def fit_circle_3d(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    loss: str = "linear", f_scale: float | None = None, groups: Any = None, neighbors: Any = None, where: Any = None,
    starts: int = 1, seed: int = 0, covariance: bool = True, tol: float | None = None, max_iter: int | None = None,
    maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit a circle in space, `x0, y0, z0, nx, ny, nz, r`, to points of shape `(*batch, n, 3)`.

    As in metrology, the circle lies in the plane that is nearest to the points; under a robust loss, plane and circle
    are fitted together. The normal has length one, and its largest component is positive. Each point gives two degrees
    of freedom. The arguments are those of `fit_circle`.
    """
    return _fit("circle_3d", locals())


def fit_line(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    loss: str = "linear", f_scale: float | None = None, groups: Any = None, neighbors: Any = None, where: Any = None,
    starts: int = 1, seed: int = 0, covariance: bool = True, tol: float | None = None, max_iter: int | None = None,
    maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the line `x0, y0, dx, dy` to points `(*batch, n, 2)`, or `x0, y0, z0, dx, dy, dz` to `(*batch, n, 3)`.

    The point is the line's nearest to the centroid. The direction has length one, and its largest component is
    positive. In two dimensions, `method="minimum_zone"` gives the middle of the narrowest strip that holds the points.
    The arguments are those of `fit_circle`; a robust loss needs no further `starts` until over half are outliers.
    """
    return _fit("line", locals())


def fit_plane(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    loss: str = "linear", f_scale: float | None = None, groups: Any = None, neighbors: Any = None, where: Any = None,
    starts: int = 1, seed: int = 0, covariance: bool = True, tol: float | None = None, max_iter: int | None = None,
    maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the plane `x0, y0, z0, nx, ny, nz` to points of shape `(*batch, n, 3)`.

    The point is the plane's nearest to the centroid. The normal has length one, and its largest component is positive.
    `method="minimum_zone"` gives the middle plane of ISO 12781. With `neighbors`, this gives a cloud's normals.
    The arguments are those of `fit_circle`; a robust loss needs no further `starts` until over half are outliers.
    """
    return _fit("plane", locals())


def fit_ellipse(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    neighbors: Any = None, where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True,
    tol: float | None = None, max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None,
    device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the ellipse `x0, y0, a, b, theta` by the orthogonal distances of points like `fit_circle`'s.

    The semi-axes have a ≥ b, and `theta`, in (-π/2, π/2], is the angle from x to the longer. Its error is NaN where
    the points could as well lie on a circle. `method="algebraic"` returns Fitzgibbon's direct fit.
    The arguments are those of `fit_circle`; a robust loss needs no further `starts` until over half are outliers.
    """
    return _fit("ellipse", locals())


def fit_cylinder(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    neighbors: Any = None, where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True,
    tol: float | None = None, max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None,
    device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the cylinder `x0, y0, z0, dx, dy, dz, r` to points of shape `(*batch, n, 3)`, in any pose.

    The point is the axis's nearest to the centroid. The direction has length one, and its largest component is
    positive. `bounds` and `fixed` may name `r`. Points in one plane give the status `SINGULAR`.
    The arguments are those of `fit_circle`; a robust loss needs no further `starts` until over half are outliers.
    """
    return _fit("cylinder", locals())


def fit_cone(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    neighbors: Any = None, where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True,
    tol: float | None = None, max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None,
    device: str | Device | None = None, progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the cone `x0, y0, z0, dx, dy, dz, r, angle` to points of shape `(*batch, n, 3)`, in any pose.

    The point is the axis's nearest to the centroid, and `r` is the radius there. The direction has length one, and
    points to the wide end. `angle` is the half angle, in radians. `bounds` and `fixed` may name `r` and `angle`.
    The arguments are those of `fit_circle`; a robust loss needs no further `starts` until over half are outliers.
    """
    return _fit("cone", locals())
