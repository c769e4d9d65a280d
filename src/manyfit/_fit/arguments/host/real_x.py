"""The x that a called model is given: what SciPy would pass it, for one fit."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import to_numpy
from ...._arrays.kinds import NUMPY, is_from, kind_of
from ...._arrays.view import Shape

Maker = Callable[[], Any]  # of a fresh copy


class Reading(NamedTuple):
    """One way to understand x."""

    is_per_fit: bool = False  # arrays with more axes than the points have the batch's too
    has_rows: bool = False  # the first axis of an array lists predictors
    is_stacked: bool = True  # a tuple of equal arrays becomes one array, as under SciPy


def _is_table(x: Any) -> bool:
    return is_from(x, "pandas", "Series") or is_from(x, "pandas", "DataFrame")


def each_part(x: Any, visit: Callable[[Any], Any]) -> Any:
    """With each predictor replaced, in a container like that of x."""
    if isinstance(x, Mapping):
        parts = {key: visit(part) for key, part in x.items()}
        with contextlib.suppress(TypeError):
            return type(x)(parts)  # type: ignore[call-arg]
        return parts
    if isinstance(x, tuple | list):
        return type(x)(*map(visit, x)) if hasattr(x, "_fields") else tuple(map(visit, x))
    return visit(x)


def leaves(x: Any) -> list[Any]:
    return list(x.values()) if isinstance(x, Mapping) else list(x) if isinstance(x, tuple | list) else [x]


def _fetched(part: Any) -> Any:
    is_foreign = kind_of(part) is not NUMPY or is_from(part, "dask.array", "Array") or hasattr(part, "__dlpack__")
    return to_numpy(part, "x") if is_foreign and not isinstance(part, np.ndarray) else part


def _as_floats(x: Any) -> Any:
    """If it is a sequence or an array of numbers. What is masked stays so, over a NaN."""
    if isinstance(x, list | tuple | np.ndarray):
        with contextlib.suppress(TypeError, ValueError):
            values = to_numpy(x, "x")
            values = values.astype(complex if values.dtype.kind == "c" else float, copy=False)
            return np.ma.array(values, mask=x.mask) if np.ma.is_masked(x) else values  # type: ignore[no-untyped-call, union-attr]
    return x


def on_host(x: Any) -> Any:
    """As SciPy does, it makes floats of sequences and arrays, and leaves all else alone."""
    if isinstance(x, Mapping):
        return each_part(x, _fetched)
    if isinstance(x, tuple | list) and not all(map(np.isscalar, x)):
        return each_part(x, lambda part: _as_floats(_fetched(part)))
    return _as_floats(_fetched(x))


def most_axes(x: Any) -> int:
    return max([part.ndim for part in leaves(x) if isinstance(part, np.ndarray)], default=0)


def maker(x: Any, reading: Reading) -> Maker:
    if isinstance(x, tuple) and reading.is_stacked:
        x = _as_floats(tuple(each_part(x, lambda part: np.ma.filled(part, np.nan) if np.ma.is_masked(part) else part)))
    if isinstance(x, np.ndarray) or _is_table(x):
        return x.copy
    return functools.partial(
        each_part, x, lambda part: part.copy() if isinstance(part, np.ndarray) or _is_table(part) else part
    )


def readings(x: Any, batch: Shape, along: Shape) -> list[Reading]:
    """The likeliest first. `x` is `on_host`, and `along` are the axes of y that hold the points."""
    found = [Reading(is_per_fit=True)] * _has_batch(x, batch, along)
    if isinstance(x, np.ndarray) and x.ndim > 1 and len(x) and _has_batch(x[0], batch, along):
        found.append(Reading(is_per_fit=True, has_rows=True))
    found.append(Reading())
    return found + [each._replace(is_stacked=False) for each in found if isinstance(x, tuple)]


def _by_fit(part: Any, batch: Shape, along: Shape) -> np.ndarray | None:
    """With the batch's axes first, if it has them."""
    ndim = len(batch) + len(along)
    if not isinstance(part, np.ndarray) or not len(along) < part.ndim <= ndim:
        return None
    moved = np.moveaxis(part[(None,) * (ndim - part.ndim)], along, range(len(batch), ndim))
    if any(n not in (1, m) for n, m in zip(moved.shape, batch, strict=False)):
        return None
    return np.broadcast_to(np.ma.filled(moved, np.nan), batch + moved.shape[len(batch) :])


def _has_batch(x: Any, batch: Shape, along: Shape) -> bool:
    return any(_by_fit(part, batch, along) is not None for part in leaves(x))


def own_parts(x: Any, reading: Reading, batch: Shape, along: Shape) -> dict[int, np.ndarray]:
    """By `id`, those that differ between fits, with the batch's axes first."""
    if not reading.is_per_fit:
        return {}
    own = {id(part): found for part in leaves(x) if (found := _by_fit(part, batch, along)) is not None}
    shapes = [
        own[id(part)].shape[len(batch) :] if id(part) in own else getattr(part, "shape", ()) for part in leaves(x)
    ]
    with contextlib.suppress(ValueError):  # a number for each fit counts for all of its points
        shape = batch + np.broadcast_shapes(*shapes)
        own = {key: np.broadcast_to(part, shape) for key, part in own.items()}
    return own


def for_fits(x: Any, reading: Reading, batch: Shape, along: Shape) -> Callable[[int], Maker]:
    """What makes the x of the fit with each number."""
    x = tuple(x) if reading.has_rows else x
    if not (own := own_parts(x, reading, batch, along)):
        shared = maker(x, reading)
        return lambda _: shared

    def of_fit(fit: int) -> Maker:
        place = np.unravel_index(fit, batch)
        return maker(each_part(x, lambda part: own[id(part)][place] if id(part) in own else part), reading)

    return of_fit


def at_points(x: Any, reading: Reading, places: np.ndarray, size: int) -> Maker:
    """For one group, which has these among all `size` points."""

    def taken(part: Any) -> Any:
        part = np.asarray(part) if isinstance(part, list) and len(part) == size else part
        if _is_table(part) and len(part) == size:
            return part.iloc[places]
        if isinstance(part, np.ndarray) and size in part.shape:
            return part.take(places, -1 if part.shape[-1] == size else part.shape.index(size))
        return part

    return maker(each_part(x, taken), reading)
