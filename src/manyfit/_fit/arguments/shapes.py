"""The arguments that only shapes have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import Call, Input
from ..maths.losses import ROBUST
from .axes import axes_of
from .intake import Intake, real_parts
from .parameters import Posed, Sources, checked_loss, draws_for, gather_options, plain_row, row_length


def pose_shapes(given: Mapping[str, Any]) -> Posed:
    from ..maths.shapes.catalogue import SHAPES

    points, method, loss = given["points"], given["method"], given["loss"]
    f_scale, fixed, bounds = given["f_scale"], given.get("fixed"), given.get("bounds")
    names, dimensions, problem, _, careful = SHAPES[given["shape"]]
    scale = checked_loss(loss, 1.0 if f_scale is None else f_scale)
    if loss == "poisson" or (loss in ROBUST and f_scale is None):
        raise ValueError(
            f"loss is {loss!r}. A shape takes a robust loss, with f_scale: the distance at which outliers begin."
        )
    if method not in ("geometric", "algebraic"):
        raise ValueError(f'method is {method!r}; use "geometric" or "algebraic".')
    draws = draws_for(given["starts"], given["seed"], len(names))
    is_plain = loss == "linear" and all(each is None for each in (given["p0"], fixed, bounds, draws))
    if method == "algebraic" and not is_plain:
        raise ValueError('method="algebraic" is one pass, with no p0, fixed, bounds, loss or starts. Leave them out.')

    call = Call(points, given["device"])
    coordinates = _coordinates(call.take(points, "points"), (2, 3) if dimensions == 2 else (3,))
    intake = Intake.of(call, axes_of("points[..., 0]", coordinates[0].view.shape, -1), given["groups"])
    if len(coordinates) > dimensions:
        _check_flat(intake, coordinates.pop())
    columns = [column for coordinate in coordinates for column in intake.arrange(coordinate, "points", "x")]
    sigma_columns, sigma_types = intake.sigma(given["sigma"], loss)
    p0, sources = plain_row(given["p0"], intake.index), Sources(intake)
    if p0 is not None and not isinstance(p0, Mapping) and row_length(p0) != len(names):
        raise ValueError(
            f"p0 gives {row_length(p0)} values for each fit; it needs {', '.join(names[:-1])} and {names[-1]}."
        )
    options = gather_options(sources, names, p0, "own", fixed, bounds, loss)
    is_free = not (options.fixed or options.bounds) and len({source.kind == "own" for source in options.start}) == 1
    fast = problem(method == "geometric", loss in ROBUST)
    problems = fast, careful(dimensions, fast.iterates) if careful and is_free else fast
    data_types = [coordinates[0].view.dtype, *sigma_types]
    return Posed(intake, names, problems, columns + sigma_columns, data_types, sources, options, draws, scale)


def _coordinates(points: Input, widths: tuple[int, ...]) -> list[Input]:
    view, mask = points
    if view.dtype.kind == "c" and 2 in widths:
        return real_parts(points)
    if view.dtype.kind == "c" or len(view.shape) < 2 or view.shape[-1] not in widths:
        hint = " Did you mean points.T?" if len(view.shape) == 2 and view.shape[0] in widths else ""
        raise ValueError(f"points has shape {view.shape}; it must be real, with the shape (..., n, {widths[0]}).{hint}")
    leading = (slice(None),) * (len(view.shape) - 1)
    return [Input(view[(*leading, k)], mask and mask[(*leading, k)]) for k in range(view.shape[-1])]


def _check_flat(intake: Intake, height: Input) -> None:
    """Each circle's third coordinate must be constant."""
    (_, view), *mask = intake.arrange(height, "points", "x")
    if not view.size:
        return
    z = np.where(mask[0][1].numpy(), np.nan, view.numpy()) if mask else view.numpy()
    if (grouping := intake.grouping) is not None:
        z = z if grouping.order is None else z[grouping.order]
        low, high = (extreme.reduceat(z, grouping.edges[:-1]) for extreme in (np.fmin, np.fmax))
    else:
        low, high = (extreme.reduce(z, -1) for extreme in (np.fmin, np.fmax))
    if np.any(low < high):
        raise ValueError("points has a third column that is not constant. Use fit_circle_3d, or pass points[..., :2].")
