"""The arguments that only shapes have."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._arrays import Call, Input, View, to_numpy
from ..kernels.spec import Options, Source
from ..maths.losses import ROBUST
from .axes import axes_of
from .intake import Intake, real_parts
from .parameters import Posed, Sources, checked_loss, draws_for, gather_options, plain_row, row_length

if TYPE_CHECKING:
    from ..maths.shapes.anchored import Anchored
    from ..maths.shapes.catalogue import Kind


def pose_shapes(given: Mapping[str, Any]) -> Posed:
    """A part of a Dask call may add the "centroid" of all the points, or give the "sigma_of_cloud" apart."""
    from ..maths.shapes.anchored import Anchored
    from ..maths.shapes.catalogue import SHAPES, ZONES, Form

    method, loss, f_scale = given["method"], given["loss"], given["f_scale"]
    scale = checked_loss(loss, 1.0 if f_scale is None else f_scale)
    if loss in ROBUST and f_scale is None:
        units = "the points' units" if given.get("sigma_of_cloud", given["sigma"]) is None else "multiples of sigma"
        raise ValueError(f"loss={loss!r} needs f_scale: the distance at which outliers begin, in {units}.")
    if loss not in ("linear", *ROBUST):
        raise ValueError(
            f"loss is {loss!r}. A shape takes a robust loss, with f_scale: the distance at which outliers begin."
        )
    call, shape = Call(given["points"], given["device"]), given["shape"]
    points = call.take(given["points"], "points")
    coordinates = _coordinates(points, (2, 3) if SHAPES[shape].dimensions == 2 else (3,))
    kind = SHAPES[shape := "line_3d" if shape == "line" and len(coordinates) == 3 else shape]
    draws = draws_for(given["starts"], given["seed"], len(kind.names))
    _check_method(given, shape, kind, draws is not None)

    intake = cloud = Intake.of(call, axes_of("points[..., 0]", coordinates[0].view.shape, -1), given["groups"])
    neighbors = None if given["neighbors"] is None else _neighbors(cloud, given["neighbors"])
    if len(coordinates) > kind.dimensions:
        _check_flat(cloud, coordinates, shape)
    columns = [each for part in coordinates[: kind.dimensions] for each in cloud.arrange(part, "points", "x")]
    sigma_columns, sigma_types = cloud.sigma(given.get("sigma_of_cloud", given["sigma"]), loss)
    if neighbors is not None:
        intake = Intake.of(call, axes_of("neighbors", neighbors.shape, -1), None)
    sources = Sources(intake)
    options = _options(sources, given, kind.names)._replace(zone=method if method in ZONES else None)
    held = {*options.fixed, *sources.bounded(options)}
    named = (frozenset(kind.names[j] for j in places) for places in (held, options.fixed))
    fast = kind.problem(Form(method != "algebraic", loss in ROBUST, *named))
    settings: dict[str, Any] = {}
    if isinstance(fast, Anchored):
        _check_held(fast, kind.names, held, options)
        options = _with_possible_sizes(sources, options, kind.names)
        options, draws, settings = _searching(fast, options, draws is not None), None, _settings_of_search(given)
        if "centroid" in given:
            first, *_ = [sources.number(float(entry)).place for entry in given["centroid"][: kind.dimensions]]
            fast = dataclasses.replace(fast, centroid_at=first)
    is_free = not (options.fixed or options.bounds) and len({source.kind == "own" for source in options.start}) == 1
    problems = fast, kind.careful(kind.dimensions, fast.iterates) if kind.careful and is_free else fast
    data_types = [coordinates[0].view.dtype, *sigma_types]
    posed = Posed(intake, kind.names, problems, columns + sigma_columns, data_types, sources, options, draws, scale)
    return posed._replace(neighbors=neighbors, settings=settings)


def _check_method(given: Mapping[str, Any], shape: str, kind: Kind, has_starts: bool) -> None:
    method, methods = given["method"], ("geometric", *kind.methods)
    if not isinstance(method, str) or method not in methods:
        if shape == "line_3d" and isinstance(method, str) and method == "minimum_zone":
            raise ValueError('method="minimum_zone" is for lines in a plane. Pass two columns of the points.')
        *others, last = (f'"{each}"' for each in methods)
        raise ValueError(f"method is {method!r}; use {', '.join(others)}{' or ' * bool(others)}{last}.")
    is_plain = given["loss"] == "linear" and all(given.get(name) is None for name in ("p0", "fixed", "bounds"))
    if method == "algebraic" and (has_starts or not is_plain):
        raise ValueError('method="algebraic" is one pass, with no p0, fixed, bounds, loss or starts. Leave them out.')
    has_sigma = given.get("sigma_of_cloud", given["sigma"]) is not None
    if method not in ("geometric", "algebraic") and (has_starts or has_sigma or not is_plain):
        raise ValueError(
            f'method="{method}" rests on the outermost points, with no p0, sigma, fixed, bounds, loss or starts. '
            "Leave them out, and set the points that should not count to NaN."
        )


def _options(sources: Sources, given: Mapping[str, Any], names: tuple[str, ...]) -> Options:
    p0 = plain_row(given["p0"], sources.intake.index)
    if p0 is not None and not isinstance(p0, Mapping) and row_length(p0) != len(names):
        raise ValueError(
            f"p0 gives {row_length(p0)} values for each fit; it needs {', '.join(names[:-1])} and {names[-1]}."
        )
    options = gather_options(sources, names, p0, "own", given.get("fixed"), given.get("bounds"), given["loss"])
    direction = [source for name, source in zip(names, options.start, strict=True) if name[0] == "d" or name[0] == "n"]
    if direction and not any(sources.shared(source, 1) for source in direction):
        raise ValueError("p0 gives a direction of length zero. Give any vector along it, or leave p0 out.")
    return options


def _check_held(problem: Anchored, names: tuple[str, ...], held: set[int], options: Options) -> None:
    if refused := sorted(held - {*problem.places}):
        allowed = " and ".join(names[j] for j in problem.places if j is not None)
        raise ValueError(
            f"{'fixed' if refused[0] in options.fixed else 'bounds'} holds {names[refused[0]]}, but the components of "
            f"the point and the direction depend on each other. Name only {allowed}. About a known axis, use "
            "fit_circle on the points as seen along it."
        )


def _known(sources: Sources, source: Source) -> np.ndarray:
    """Its values, unless they lie on a device."""
    if source.kind == "shared":
        return np.array([sources.numbers[source.place]])
    view = sources.tables[source.table]
    return view.numpy()[..., min(source.place, view.shape[-1] - 1)].ravel() if view.queue is None else np.empty(0)


def _with_possible_sizes(sources: Sources, options: Options, names: tuple[str, ...]) -> Options:
    """Refuses what leaves no shape. The solver's angle has a sign, so bounds that allow zero hold on both sides."""
    bounds = list(options.bounds)
    for j, name in enumerate(names):
        if name not in ("r", "a", "b", "angle"):
            continue
        ranges = {"fixed": (options.start[j],) * 2} if j in options.fixed else {}
        for argument, pair in (ranges | ({"bounds": bounds[j]} if bounds else {})).items():
            low, high = (_known(sources, side) for side in pair)
            wrong = [*low[low >= math.pi / 2], *high[high < 0]] if name == "angle" else [*high[high <= 0]]
            if wrong:
                rule = "is the half angle in radians, from 0 to below π/2" if name == "angle" else "must be positive"
                raise ValueError(f"{argument} holds {wrong[0]:g} for {name}, which {rule}.")
        if name == "angle" and bounds and sources.shared(bounds[j][0], 1) <= 0:
            bounds[j] = sources.number(-sources.shared(bounds[j][1], 0)), bounds[j][1]
    return options._replace(bounds=tuple(bounds))


def _searching(problem: Anchored, options: Options, has_starts: bool) -> Options:
    """A whole `p0` is followed as it is, unless there are further starts."""
    is_given = all(source.kind != "own" for source in options.start)
    is_exact = not (problem.is_robust or problem.has_axis or problem.lengths)
    if is_exact or (not has_starts and (is_given or not (problem.is_robust or problem.has_axis))):
        return options
    start = tuple(Source("prepared", each.place) if each.kind == "own" else each for each in options.start)
    return options._replace(start=start, search="consensus" if problem.is_robust or has_starts else "directions")


def _settings_of_search(given: Mapping[str, Any]) -> dict[str, Any]:
    draws_for(2, given["seed"], 1)  # which checks it
    return {"starts": int(given["starts"]), "seed": int(given["seed"]) % 2**63}


def _coordinates(points: Input, widths: tuple[int, ...]) -> list[Input]:
    view, mask = points
    if view.dtype.kind == "c" and 2 in widths:
        return real_parts(points)
    if view.dtype.kind == "c" or len(view.shape) < 2 or view.shape[-1] not in widths:
        hint = " Did you mean points.T?" if len(view.shape) == 2 and view.shape[0] in widths else ""
        raise ValueError(f"points has shape {view.shape}; it must be real, with the shape (..., n, {widths[0]}).{hint}")
    leading = (slice(None),) * (len(view.shape) - 1)
    return [Input(view[(*leading, k)], mask and mask[(*leading, k)]) for k in range(view.shape[-1])]


def unmasked(neighbors: Any, cloud: int) -> Any:
    is_masked = isinstance(neighbors, np.ma.MaskedArray) and neighbors.dtype.kind in "iu"
    return np.ma.filled(neighbors.astype(np.int64), cloud) if is_masked else neighbors


def check_neighbors(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.kind not in "iu":
        raise TypeError(
            f"neighbors holds {dtype}, and must hold integers. Of what KDTree.query returns, pass the second array."
        )
    if not shape:
        raise ValueError(
            "neighbors is a single number. Pass a row of indices for each fit, as KDTree.query(..., k) gives."
        )


def check_indices(indices: np.ndarray, cloud: int) -> None:
    """One pass finds both ends, since a negative index is a very large one without its sign."""
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    if indices.size and int(unsigned.max()) > min(cloud, np.iinfo(indices.dtype).max):
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(
            f"neighbors holds {wrong}, but the cloud has {cloud} points. Indices run from 0, and {cloud} means none."
        )


def _neighbors(cloud: Intake, neighbors: Any) -> View:
    """On a device they are not read here, and an index outside the cloud makes its fit `INVALID_INPUT`."""
    if cloud.grouping is not None:
        raise ValueError("neighbors and groups both say which points a fit has. Pass one of them.")
    if cloud.batch or not cloud.axes.length:
        what = f"holds a batch {cloud.batch}" if cloud.batch else "is empty"
        raise ValueError(f"neighbors indexes one cloud of shape (n, dimensions), but points {what}.")
    try:
        view = cloud.take(unmasked(neighbors, cloud.axes.length), "neighbors").view
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{error} Give every fit as many indices, padded with {cloud.axes.length}, as KDTree.query does."
        ) from None
    check_neighbors(view.shape, view.dtype)
    axes_of("neighbors", view.shape, -1)  # which refuses too many, before they are read
    if view.queue is None:
        check_indices(view.numpy(), cloud.axes.length)
    return view


def _is_constant(intake: Intake, coordinate: Input) -> bool:
    """Within each fit."""
    (_, view), *mask = intake.arrange(coordinate, "points", "x")
    if not view.size:
        return True
    z = np.where(mask[0][1].numpy(), np.nan, view.numpy()) if mask else view.numpy()
    if (grouping := intake.grouping) is not None:
        z = z if grouping.order is None else z[grouping.order]
        low, high = (extreme.reduceat(z, grouping.edges[:-1]) for extreme in (np.fmin, np.fmax))
    else:
        low, high = (extreme.reduce(z, -1) for extreme in (np.fmin, np.fmax))
    return not np.any(low < high)


def _check_flat(intake: Intake, coordinates: list[Input], shape: str) -> None:
    if _is_constant(intake, coordinates[2]):
        return
    remedy = "Use fit_circle_3d, or pass points[..., :2]." if shape == "circle" else "Pass points[..., :2]."
    for k, others in ((1, [0, 2]), (0, [1, 2])):
        if _is_constant(intake, coordinates[k]):
            remedy = f"Column {k} is, so pass points[..., {others}]{', or use fit_circle_3d' * (shape == 'circle')}."
    raise ValueError(f"points has a third column that is not constant. {remedy}")


def real_points(points: Any) -> np.ndarray:
    """On the host, with coordinates along the last axis even if they came as complex numbers."""
    array = to_numpy(points, "points")
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def weighted_sums(given: Mapping[str, Any]) -> np.ndarray:
    """Of one fit's coordinates, and then of one. Missing points do not count."""
    points = real_points(given["points"])
    with np.errstate(all="ignore"):
        weights = np.broadcast_to(1.0 if given["sigma"] is None else to_numpy(given["sigma"]) ** -2.0, len(points))
        is_present = ~np.isnan(weights + points[:, : 2 if given["shape"] == "ellipse" else 3].sum(axis=1))
        weights = weights[is_present].astype(float)
        return np.append(weights @ points[is_present], weights.sum())
