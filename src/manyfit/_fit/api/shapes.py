"""`fit_circle`, `fit_sphere` and `fit_circle_3d`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._arrays import Call, Input
from ..._arrays.kinds import is_from
from ..._backends import Device
from ..arguments.axes import axes_of
from ..arguments.parameters import checked_loss, draws_for, gather_options, plain_row, row_length
from ..arguments.prepare import Request, real_parts
from ..kernels.spec import OWN, Options
from ..maths.losses import ROBUST
from ..maths.problem import Problem
from ..maths.shapes.circle import CurvatureForm
from ..maths.shapes.circle_3d import CircleInSpace
from ..maths.shapes.sphere import Sphere
from ..results.result import FitResult
from .call import Repeat

_NAMES = {
    "fit_circle": ("x0", "y0", "r"),
    "fit_sphere": ("x0", "y0", "z0", "r"),
    "fit_circle_3d": ("x0", "y0", "z0", "nx", "ny", "nz", "r"),
}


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
    return _fit_shape(fit_circle, locals())


def fit_sphere(
    points: Any, p0: Any = None, *, method: str = "geometric", sigma: Any = None, absolute_sigma: bool = False,
    bounds: Any = None, fixed: Any = None, loss: str = "linear", f_scale: float | None = None, groups: Any = None,
    where: Any = None, starts: int = 1, seed: int = 0, covariance: bool = True, tol: float | None = None,
    max_iter: int | None = None, maxfev: int | None = None, dtype: Any = None, device: str | Device | None = None,
    progress: bool | None = None,
) -> FitResult:  # fmt: skip
    """Fit the sphere `x0, y0, z0, r` to points of shape `(*batch, n, 3)`. The arguments are those of `fit_circle`."""
    return _fit_shape(fit_sphere, locals())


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
    return _fit_shape(fit_circle_3d, locals())


def _coordinates(points: Input, widths: tuple[int, ...]) -> list[Input]:
    view, mask = points
    if view.dtype.kind == "c" and 2 in widths:
        return real_parts(points)
    if view.dtype.kind == "c" or len(view.shape) < 2 or view.shape[-1] not in widths:
        hint = " Did you mean points.T?" if len(view.shape) == 2 and view.shape[0] in widths else ""
        raise ValueError(f"points has shape {view.shape}; it must be real, with the shape (..., n, {widths[0]}).{hint}")
    leading = (slice(None),) * (len(view.shape) - 1)
    return [Input(view[(*leading, k)], mask and mask[(*leading, k)]) for k in range(view.shape[-1])]


def _check_flat(request: Request, height: Input) -> None:
    """Each circle's third coordinate must be constant."""
    (_, view), *mask = request.arrange(height, "points", "x")
    request.has_looked = True
    if not view.size:
        return
    z = np.where(mask[0][1].numpy(), np.nan, view.numpy()) if mask else view.numpy()
    if (grouping := request.grouping) is not None:
        z = z if grouping.order is None else z[grouping.order]
        low, high = (extreme.reduceat(z, grouping.edges[:-1]) for extreme in (np.fmin, np.fmax))
    else:
        low, high = (extreme.reduce(z, -1) for extreme in (np.fmin, np.fmax))
    if np.any(low < high):
        raise ValueError("points has a third column that is not constant. Use fit_circle_3d, or pass points[..., :2].")


def _forms(name: str, options: Options, iterates: bool) -> tuple[Problem, Problem]:
    """The fast form and the careful one."""
    if name == "fit_circle_3d":
        form: Problem = CircleInSpace(3, iterates, is_coupled=options.loss in ROBUST)
    else:
        form = Sphere(3 if name == "fit_sphere" else 2, iterates)
    is_free = not (options.fixed or options.bounds) and len({table == OWN for table, _ in options.start}) == 1
    return form, CurvatureForm(2, iterates) if name == "fit_circle" and is_free else form


def _fit_shape(function: Callable[..., FitResult], arguments: dict[str, Any]) -> FitResult:
    points, method, loss, f_scale = (arguments[key] for key in ("points", "method", "loss", "f_scale"))
    repeat = Repeat(function, arguments, points)
    if (result := repeat.replayed()) is not None:
        return result
    if is_from(points, "dask.array", "Array"):
        from .dask.batch import fit_lazily

        return fit_lazily(function, arguments)
    name, fixed, bounds = function.__name__, arguments.get("fixed"), arguments.get("bounds")
    names, scale = _NAMES[name], checked_loss(loss, 1.0 if f_scale is None else f_scale)
    if loss == "poisson" or (loss in ROBUST and f_scale is None):
        raise ValueError(
            f"loss is {loss!r}. A shape takes a robust loss, with f_scale: the distance at which outliers begin."
        )
    if method not in ("geometric", "algebraic"):
        raise ValueError(f'method is {method!r}; use "geometric" or "algebraic".')
    draws = draws_for(arguments["starts"], arguments["seed"], len(names))
    if method == "algebraic" and (
        loss != "linear" or any(each is not None for each in (arguments["p0"], fixed, bounds, draws))
    ):
        raise ValueError('method="algebraic" is one pass, with no p0, fixed, bounds, loss or starts. Leave them out.')

    call = Call(points, arguments["device"])
    coordinates = _coordinates(call.take(points, "points"), (2, 3) if name == "fit_circle" else (3,))
    geometry = axes_of("points[..., 0]", coordinates[0].view.shape, -1)
    request = Request(call, geometry, arguments["groups"], repeat.key is not None)
    if name == "fit_circle" and len(coordinates) == 3:
        _check_flat(request, coordinates.pop())
    for coordinate in coordinates:
        request.columns += request.arrange(coordinate, "points", "x")
    request.data_types.append(coordinates[0].view.dtype)
    request.add_sigma(arguments["sigma"], loss)
    p0 = plain_row(arguments["p0"], request.index)
    if p0 is not None and not isinstance(p0, Mapping) and row_length(p0) != len(names):
        raise ValueError(f"p0 gives {row_length(p0)} values for each fit; it needs {', '.join(names[:-1])} and r.")
    options = gather_options(request, names, p0, OWN, fixed, bounds, loss)
    arrays = request.solve(_forms(name, options, method == "geometric"), options, draws, scale, arguments)
    result = FitResult(names, arrays, call.device.name, request.index, None)
    repeat.remember(request, result)
    return result
