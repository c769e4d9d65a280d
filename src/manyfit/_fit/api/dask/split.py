"""A call's arguments, split into what all chunks share and the arrays that are cut along with the data."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from ...._arrays.kinds import is_from
from ...arguments.axes import Axes


@dataclass(frozen=True)
class Slot:
    """Stands for a chunk of one of the cut arrays."""

    number: int


@dataclass(frozen=True, eq=False)
class Cut:
    """`axes` are the data's axes that the array's first ones follow. Any further axis stays whole."""

    array: Any
    axes: tuple[int, ...]
    stand_in: float


def each_leaf(value: Any, visit: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: each_leaf(part, visit) for key, part in value.items()}
    if isinstance(value, tuple):
        parts = [each_leaf(part, visit) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    return visit(value)


def filled(template: Mapping[str, Any], blocks: Sequence[Any]) -> dict[str, Any]:
    return each_leaf(template, lambda leaf: blocks[leaf.number] if isinstance(leaf, Slot) else leaf)


def has_known_shape(array: Any, name: str) -> Any:
    if isinstance(array, da.Array) and math.isnan(array.size):
        raise ValueError(f"the chunks of {name} are of unknown size. Call its compute_chunk_sizes() first.")
    return array


def in_chunks(array: Any, chunks: Any) -> da.Array:
    is_lazy = isinstance(array, da.Array)
    return array.rechunk(chunks) if is_lazy else da.from_array(array, chunks, name=False, asarray=False)


def stack_shape(arguments: Mapping[str, Any]) -> tuple[int, ...]:
    """The shape of an x that the model might unpack into several predictors."""
    x = arguments.get("x")
    return getattr(x, "shape", ()) if callable(arguments.get("model")) and not hasattr(x, "columns") else ()


class Splitter:
    """Makes a `template` of the arguments with a Slot for each of `cuts`. The data are the first, cut `along` axes."""

    def __init__(self, arguments: Mapping[str, Any], main: str, data_axes: Axes, along: tuple[int, ...]) -> None:
        self._axes_of, self._batch_axes, self._along = data_axes, data_axes.of_batch, along
        self.cuts = [Cut(arguments[main], tuple(range(len(data_axes.shape))), 1.0)]
        self.template = template = {**arguments, main: Slot(0), "progress": False}
        for name in ("x", "sigma"):
            if name in arguments:
                value = arguments[name]
                if is_from(value, "pandas", "DataFrame"):
                    if data_axes.batch and len(data_axes.of_points) == 1:  # all fits share it
                        continue
                    value = dict(value.items())
                elif isinstance(value, tuple) and all(map(np.isscalar, value)):
                    value = list(value)
                template[name] = each_leaf(value, functools.partial(self._per_point, name=name))
        template["where"] = self._per_fit(arguments.get("where"), "where")
        for name in ("p0", "fixed"):
            if name in arguments:
                template[name] = self._per_parameter(arguments[name], name, 1.0)
        if "places" in arguments:
            template["places"] = self._per_fit(arguments["places"], "places")
        if "warm" in arguments:
            template["warm"] = self._cut(arguments["warm"], "warm", self._batch_axes, 1, 1.0)
        if isinstance(prior := arguments.get("prior"), Mapping):
            template["prior"] = {key: self._prior(pair, f"prior[{key!r}]") for key, pair in prior.items()}
        if arguments.get("noise_covariance") is not None:
            template["noise_covariance"] = computed(arguments["noise_covariance"])
        bounds = arguments.get("bounds")
        if isinstance(bounds, Mapping):
            template["bounds"] = {key: self._pair(pair, self._per_fit) for key, pair in bounds.items()}
        elif bounds is not None:
            template["bounds"] = self._pair(bounds, self._per_parameter)

    def _cut(self, value: Any, name: str, axes: tuple[int, ...], extra: int, stand_in: float) -> Any:
        """A Slot, unless `value` is the same for all chunks. It broadcasts to `axes`, and `extra` of its own."""
        array = has_known_shape(value, name) if isinstance(value, da.Array) else np.asanyarray(value)
        wanted = tuple(self._axes_of.shape[axis] for axis in axes)
        shape = (1,) * (len(axes) + extra - array.ndim) + array.shape
        if len(shape) > len(axes) + extra or any(n not in (1, m) for n, m in zip(shape, wanted, strict=False)):
            raise ValueError(
                f"{name} has shape {array.shape}, which does not broadcast to {wanted + shape[len(shape) - extra :]}."
            )
        if all(n == 1 or axis not in self._along for n, axis in zip(shape, axes, strict=False)):
            return computed(value)
        self.cuts.append(Cut(array.reshape(shape), axes, stand_in))
        return Slot(len(self.cuts) - 1)

    def _per_point(self, value: Any, name: str) -> Any:
        if value is None:
            return None
        data_axes, shape = self._axes_of, np.shape(has_known_shape(value, name))
        lies_along = len(shape) == 1 and len(data_axes.of_points) == 1
        padded = (1,) * (len(data_axes.shape) - len(shape)) + shape
        follows = all(padded[axis] in (1, data_axes.shape[axis]) for axis in data_axes.of_points)
        if data_axes.batch and (lies_along or not follows):  # one fit's points, or a mistake that the trial reports
            return computed(value)
        return self._cut(value, name, tuple(range(len(data_axes.shape))), 0, 1.0)

    def _per_fit(self, value: Any, name: str, stand_in: float = 1.0) -> Any:
        return value if value is None else self._cut(value, name, self._batch_axes, 0, stand_in)

    def _per_parameter(self, value: Any, name: str, stand_in: float) -> Any:
        if is_from(value, "pandas", "DataFrame") and all(isinstance(key, str) for key in value):
            value = dict(value.items())
        if isinstance(value, Mapping):
            return {key: self._per_fit(part, f"{name}[{key!r}]", stand_in) for key, part in value.items()}
        return computed(value) if np.ndim(value) < 2 else self._cut(value, name, self._batch_axes, 1, stand_in)

    def _prior(self, pair: Any, name: str) -> Any:
        return tuple(self._per_fit(part, name) for part in pair) if isinstance(pair, tuple | list) else pair

    @staticmethod
    def _pair(pair: Any, split: Callable[[Any, str, float], Any]) -> Any:
        if not (hasattr(pair, "__len__") and len(pair) == 2):
            return pair
        return split(pair[0], "bounds", -math.inf), split(pair[1], "bounds", math.inf)


def computed(value: Any) -> Any:
    return value.compute() if isinstance(value, da.Array) else value
