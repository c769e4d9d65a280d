"""Which way a reduction goes: as a replay of an earlier call, through Dask, or on arrays that are at hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._arrays import replays
from ..._arrays.kinds import is_from, kind_of
from ..._backends import Device, requested
from ..arguments.labels import check_labels
from ..arguments.prepare import checked_axes, checked_ddof, checked_dtype
from ..plan.choice import VECTOR_BYTES
from .local import Options, of_array, of_function


def _checked(axis: Any, keepdims: bool, dtype: Any, ddof: float) -> Options:
    dtype, ddof = dtype if dtype is None else checked_dtype(dtype), ddof if type(ddof) is int else checked_ddof(ddof)
    return checked_axes(axis), bool(keepdims), dtype, ddof


def reduce_array(
    operation: str, a: Any, axis: Any, keepdims: bool, device: str | Device | None, dtype: Any = None, ddof: float = 0
) -> dict[str, Any]:
    options, kind, key = _checked(axis, keepdims, dtype, ddof), kind_of(a), None
    if (seen := kind.fingerprint(a)) is not None:
        key = operation, options, seen[0], seen[1].address % VECTOR_BYTES, requested(device)
        if (replay := replays.known.get(key)) and (results := replay.run(kind, [seen[1]], {})):
            return results
    elif is_from(a, "dask.array", "Array"):
        from .dask import reduce_lazily

        return reduce_lazily(operation, None, [a], options, device)
    return of_array(operation, a, options, device, key=key)


def reduce_function(
    operation: str,
    function: Callable[..., Any],
    arrays: Sequence[Any],
    axis: Any,
    keepdims: bool,
    device: str | Device | None,
    dtype: Any,
    ddof: float,
) -> dict[str, Any]:
    check_labels(arrays)
    options = _checked(axis, keepdims, dtype, ddof)
    if any(is_from(array, "dask.array", "Array") for array in arrays):
        from .dask import reduce_lazily

        return reduce_lazily(operation, function, arrays, options, device)
    return of_function(operation, function, arrays, options, device)
