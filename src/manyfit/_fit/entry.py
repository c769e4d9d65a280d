"""`curve_fit` and `fit_circle`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._arrays import Call, Input, View
from .._backends import Device
from .binding import bind
from .circle import CentreForm, CurvatureForm
from .geometry import geometry_of
from .model import describe
from .prediction import CurveShape
from .problem import Curve
from .request import Request, plain_start
from .result import FitResult

CIRCLE_NAMES = ("x0", "y0", "r")


def _iteration_limit(max_iter: int | None, maxfev: int | None) -> int | None:
    if max_iter is not None and maxfev is not None:
        raise TypeError("max_iter and maxfev mean the same. Pass one of them.")
    return max_iter if max_iter is not None else maxfev or None  # SciPy reads maxfev=0 as its default


def curve_fit(
    model: Callable[..., Any] | str,
    x: Any,
    y: Any,
    p0: Any = None,
    *,
    sigma: Any = None,
    absolute_sigma: bool = False,
    axis: int | tuple[int, ...] = -1,
    groups: Any = None,
    where: Any = None,
    covariance: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    maxfev: int | None = None,
    dtype: Any = None,
    device: str | Device | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Fit a model to every curve in `y` by nonlinear least squares.

    >>> fit = curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y, p0=(1, 0.1))    # y: (512, 512, 40)
    >>> fit["k"], fit.stderr, fit.success

    Args:
        model: `f(x, *params)` as written for SciPy, or a formula such as `"a*exp(-k*x) + c"`.
        x: An array that broadcasts to `y` (a 1-D one lies along `axis`), or a tuple or mapping of several.
        y: The data. A point whose `x`, `y` or `sigma` is NaN or masked is left out of its fit.
        p0: The start: shape `(P,)` or `(*batch, P)`, or a mapping from name to a number or a batch-shaped array.
            What is not given comes from the model's defaults, or is one.
        sigma: Standard deviations, broadcast like `x`.
        absolute_sigma: Take `sigma` as it is, instead of scaling the errors by the scatter of the residuals.
        axis: The axis or axes of `y` that hold one fit's points. The others are the batch.
        groups: One label per point of a 1-D `y`, or a tuple or DataFrame of several keys: one fit per label.
        where: Batch-shaped; fits where it is false are skipped.
        covariance: Whether to return `stderr` and `covariance`.
        tol: A fit has converged when its cost can fall by less than this fraction. The default is 1e-15 in float64
            and 1e-7 in float32.
        max_iter: Steps per fit, 2,000 by default. `maxfev` is SciPy's name for it.
        dtype: The precision. The default is float32 if the data's common type is float32 or float16, else float64.
        device: A name from `manyfit.devices()`. The default is where the data lie or, for host data, the fastest.
        progress: Whether to show a bar. The default shows one on a terminal after two seconds.

    A fit that fails gets a `status` and leaves the others alone; the call then warns once with `FitWarning`.
    """
    call = Call(y, device)
    data = call.take(y, "y")
    if data.view.dtype.kind == "c":
        raise TypeError("y is complex, and must be real. Fit its real and imaginary parts, or its magnitude.")
    request = Request(call, geometry_of("y", data.view.shape, axis), groups)
    request.columns += request.arrange(data, "y", "y")
    request.data_types.append(data.view.dtype)
    p0 = plain_start(p0, request.index)
    described = describe(model, x, p0)
    binding = bind(request, described, x)
    request.add_sigma(sigma)
    problem = Curve(binding.expression, len(described.names))
    arrays = request.solve(
        (problem, problem), request.starts(p0, described.names, described.defaults), absolute_sigma=absolute_sigma,
        where=where, covariance=covariance, tol=tol, max_iter=_iteration_limit(max_iter, maxfev), dtype=dtype,
        progress=progress,
    )  # fmt: skip
    return FitResult(
        described.names, arrays, call.device.name, request.index, CurveShape(binding, request.geometry.axes)
    )


def _coordinates(points: Input) -> list[Input]:
    """The x and the y of real (..., n, 2) or (..., n, 3) points, or of complex (..., n) ones."""
    view, mask = points
    if view.dtype.kind == "c":
        real = View(view.memory, view.dtype.type(0).real.dtype.newbyteorder(view.dtype.byteorder), (), (), view.queue)
        return [Input(real.restride(view.shape, tuple(2 * s for s in view.strides), k), mask) for k in (0, 1)]
    if len(view.shape) < 2 or view.shape[-1] not in (2, 3):
        hint = " Did you mean points.T?" if len(view.shape) == 2 and view.shape[0] in (2, 3) else ""
        raise ValueError(f"points has shape {view.shape}; it must be (n, 2), or (..., n, 2) for many circles.{hint}")
    leading = (slice(None),) * (len(view.shape) - 1)
    return [Input(view[(*leading, k)], mask and mask[(*leading, k)]) for k in range(view.shape[-1])]


def _check_flat(request: Request, height: Input) -> None:
    """Each circle's third coordinate must be constant."""
    (_, view), *mask = request.arrange(height, "points", "x")
    if not view.size:
        return
    z = np.where(mask[0][1].numpy(), np.nan, view.numpy()) if mask else view.numpy()
    if (grouping := request.grouping) is not None:
        z = z if grouping.order is None else z[grouping.order]
        low, high = (extreme.reduceat(z, grouping.edges[:-1]) for extreme in (np.fmin, np.fmax))
    else:
        low, high = (extreme.reduce(z, tuple(range(len(request.batch), z.ndim))) for extreme in (np.fmin, np.fmax))
    if np.any(low < high):
        raise ValueError(
            "points has a third column that is not constant. For the circle seen along it, pass points[..., :2]."
        )


def fit_circle(
    points: Any,
    p0: Any = None,
    *,
    method: str = "geometric",
    sigma: Any = None,
    absolute_sigma: bool = False,
    groups: Any = None,
    where: Any = None,
    covariance: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    maxfev: int | None = None,
    dtype: Any = None,
    device: str | Device | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Fit the circle `x0, y0, r` that minimises the orthogonal distances to the points, or many such circles.

    Args:
        points: Shape `(*batch, n, 2)`, or complex `(*batch, n)`. A third column is allowed if it is constant.
        p0: A start `(x0, y0, r)`, shared or per fit. None is needed.
        method: `"algebraic"` returns Taubin's one-pass fit, which is otherwise the start.
        sigma: The standard deviation of each point's distance from the circle; broadcasts to `(*batch, n)`.

    The other arguments are those of `curve_fit`. Points on a straight line give the status `SINGULAR`.
    """
    if method not in ("geometric", "algebraic"):
        raise ValueError(f'method is {method!r}; use "geometric" or "algebraic".')
    if method == "algebraic" and p0 is not None:
        raise ValueError('method="algebraic" takes no start. Leave p0 out.')
    call = Call(points, device)
    x, y, *height = _coordinates(call.take(points, "points"))
    request = Request(call, geometry_of("points[..., 0]", x.view.shape, -1), groups)
    if height:
        _check_flat(request, height[0])
    request.columns += request.arrange(x, "points", "x") + request.arrange(y, "points", "x")
    request.data_types.append(x.view.dtype)
    request.add_sigma(sigma)
    p0 = plain_start(p0, request.index)
    if p0 is not None and not isinstance(p0, Mapping) and (count := np.shape(p0)[-1]) != 3:
        raise ValueError(f"p0 gives {count} values for each circle; it needs x0, y0 and r.")
    iterates = method == "geometric"
    arrays = request.solve(
        (CentreForm(iterates), CurvatureForm(iterates)), () if p0 is None else request.starts(p0, CIRCLE_NAMES, None),
        absolute_sigma=absolute_sigma, where=where, covariance=covariance, tol=tol,
        max_iter=_iteration_limit(max_iter, maxfev), dtype=dtype, progress=progress,
    )  # fmt: skip
    return FitResult(CIRCLE_NAMES, arrays, call.device.name, request.index, None)
