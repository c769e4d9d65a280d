"""The arguments that say which values count, how much, and in which group."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import BFLOAT16, Call, View
from ..._arrays.intake import to_numpy
from ..._arrays.kinds import NUMPY, kind_of
from ..._arrays.labels import number_runs
from ..._arrays.view import Shape
from ..._lang import F32, I64
from ..kernels.sources import Elements
from ..run.groups import Groups, tally
from .prepare import Axes, Quantiles, native, reduced_axes

_LEAST_TALLIED = 2**16  # rows; fewer are not worth a kernel
_SAMPLED = 64, 512  # stretches of keys, and their length
_WIDEST_WINDOW = 2**18  # of integer labels, whose counts should stay in the cache


class Keywords(NamedTuple):
    where: Any = None
    weights: Any = None
    q: Quantiles | None = None
    groups: Groups | None = None


NO_KEYWORDS = Keywords()


def only_axis(axes: Axes, shape: Shape) -> int | None:
    reduced = reduced_axes(axes, shape)
    return reduced[0] if len(reduced) == 1 else None


def fitted_shape(name: str, own: Shape, shape: Shape, axes: Axes) -> Shape:
    """The shape, with all axes, in which `where` or `weights` broadcasts to the array."""
    axis = only_axis(axes, shape) if name == "weights" else None
    if axis is not None and own == (shape[axis],):
        return tuple(n if k == axis else 1 for k, n in enumerate(shape))
    padded = (1,) * (len(shape) - len(own)) + own
    is_along = axes is not None and len(reduced_axes(axes, shape)) < len(shape) and own == tuple(shape[k] for k in axes)
    if len(padded) > len(shape) or any(n not in (1, m) for n, m in zip(padded, shape, strict=True)):
        along = "" if axis is None else f", or ({shape[axis]},) to go along axis {axis}"
        hint = f" To lay it along the reduced axes, {_new_axes(name, shape, axes)}." if is_along else ""
        raise ValueError(f"{name} has shape {own}; it must broadcast to the array's {shape}{along}.{hint}")
    if is_along and name == "weights":
        pairs = zip(own, axes or (), range(len(shape) - len(own), len(shape)), strict=True)
        if any(n > 1 and given % len(shape) != last for n, given, last in pairs):
            raise ValueError(
                f"weights has shape {own}, which fits both the last axes of {shape} and, as in np.average, the axes "
                f"{axes}. For the former pass weights[{', '.join(['None'] * (len(shape) - len(own)))}]; for the "
                f"latter, {_new_axes(name, shape, axes)}."
            )
    return padded


def _new_axes(name: str, shape: Shape, axes: Axes) -> str:
    """How to spread an array that has only the reduced axes."""
    reduced = reduced_axes(axes, shape)
    order = "" if reduced == [axis % len(shape) for axis in axes or ()] else ", after sorting its axes"
    return f"pass {name}[{', '.join(':' if k in reduced else 'None' for k in range(len(shape)))}]{order}"


def with_keywords(
    call: Call, operation: str, source: Elements, views: list[View], axes: Axes, keywords: Keywords
) -> tuple[Elements, list[View]]:
    """The operands, with `where` and `weights` after them."""
    if keywords.where is None and keywords.weights is None:
        return source, views
    shape, views, last = views[0].shape, list(views), []
    for name, array in (("where", keywords.where), ("weights", keywords.weights)):
        if array is None:
            continue
        if name == "weights" and type(array) in (int, float):  # as in NumPy, it does not widen the result
            is_narrow = source.function is None and native(source.dtypes[0]).char in "efF"
            array = np.array(array, F32 if is_narrow else None)
        view, mask = call.take(array, name)
        if name == "where" and view.dtype != bool:
            raise TypeError(f"where holds {native(view.dtype)}, and must hold truth values. Pass where != 0.")
        if name == "weights":
            _check_weights(view, mask, operation)
        fitted = fitted_shape(name, view.shape, shape, axes)
        last.append(_spread(view, fitted, shape))
        views += [] if mask is None else [_spread(mask, fitted, shape)]
        source = source._replace(masks=source.masks + (mask is not None))
        source = source._replace(has_where=True) if name == "where" else source._replace(weights=view.dtype)
    return source, views + last


def _spread(view: View, fitted: Shape, shape: Shape) -> View:
    strides = iter([stride for n, stride in zip(view.shape, view.strides, strict=True) if n != 1])
    return view.restride(shape, tuple(0 if n == 1 else next(strides) for n in fitted))


def _check_weights(view: View, mask: View | None, operation: str) -> None:
    if view.dtype.kind == "c":
        raise TypeError(f"weights is {view.dtype}, and must be real. Use map_reduce on the parts.")
    is_at_hand = view.queue is None and mask is None and view.dtype != BFLOAT16 and view.size
    is_checked = is_at_hand and operation.endswith(("var", "std"))
    if is_checked and (least := np.fmin.reduce(view.unbroadcast().numpy(), axis=None)) < 0:
        raise ValueError(f"weights holds {least}, but for {operation} they are frequencies. Use 0 or more.")


def groups_of(groups: Any, size: int, *, may_guess: bool = False) -> Groups:
    """A caller that lets it guess the labels must be ready for `MissedLabel`."""
    if (tallied := _close_integers(groups, size, may_guess)) is not None:
        return tallied
    labels, numbers, run_lengths = number_runs(groups, size)
    sizes = np.bincount(numbers, run_lengths, len(labels)).astype(I64)
    keys = np.ascontiguousarray(numbers if run_lengths is None else np.repeat(numbers, run_lengths), I64)
    return Groups(labels, sizes, keys, 0, np.arange(len(labels)))


def _close_integers(groups: Any, size: int, may_guess: bool) -> Groups | None:
    """Many labels from a short range are read as they are. A sample suggests the range, and counting proves it."""
    import pandas as pd

    if size < _LEAST_TALLIED or getattr(groups, "shape", None) != (size,) or np.ma.is_masked(groups):
        return None
    if kind_of(groups) is not NUMPY:
        groups = to_numpy(groups, "groups")
    if not isinstance(dtype := groups.dtype, np.dtype) or dtype.kind not in "iu" or dtype == np.uint64:
        return None
    keys = np.require(groups, native(dtype), ["C", "A", "E"])
    sample = keys[:: size // 1024]
    low, high = int(sample.min()), int(sample.max())
    margin = (high - low) // 4 + 16
    lowest, window = low - margin, high - low + 2 * margin
    if window > min(_WIDEST_WINDOW, size) or abs(low) > 2**62:
        return None
    sampled = _sampled_counts(keys, lowest, window) if may_guess else None
    counts = tally(keys, lowest, window) if sampled is None else sampled
    if counts[-1]:
        return None
    used = np.flatnonzero(counts)
    labels = pd.Index((used + lowest).astype(keys.dtype), name=getattr(groups, "name", None))
    numbers = np.where(counts > 0, np.cumsum(counts > 0) - 1, -1)
    return Groups(labels, counts[used] if sampled is None else None, keys, lowest, numbers)


def _sampled_counts(keys: np.ndarray, lowest: int, window: int) -> np.ndarray | None:
    """If both halves of a sample have the same labels, it probably has them all."""
    stretches, length = _SAMPLED
    sample = keys[: len(keys) - len(keys) % stretches].reshape(stretches, -1)[:, :length]
    first, second = (tally(half.ravel(), lowest, window) for half in (sample[::2], sample[1::2]))
    return first + second if ((first > 0) == (second > 0)).all() else None
