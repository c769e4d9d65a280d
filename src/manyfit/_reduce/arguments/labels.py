"""Refusing labelled arrays that their own library would pair otherwise than by position."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..._arrays.kinds import is_from


def _axes(array: Any) -> list[tuple[Hashable, Any]]:
    """The name and the labels of each axis; None for what it lacks."""
    if is_from(array, "pandas", "Series") or is_from(array, "pandas", "DataFrame"):
        return [(None, labels) for labels in array.axes]
    if is_from(array, "xarray", "DataArray"):
        return [(name, array.indexes.get(name)) for name in array.dims]
    return [(name, None) for name in array.dims] if is_from(array, "xarray", "Variable") else []


def check_labels(arrays: Sequence[Any], captured: Sequence[Any] = ()) -> None:
    """Axes are paired from the last, as they broadcast; pandas too pairs a Series with a DataFrame's columns."""
    names: dict[int, tuple[str, Any, Hashable]] = {}
    indexes: dict[int, tuple[str, Any]] = {}
    for k, array in enumerate((*arrays, *captured)):
        if not hasattr(array, "attrs"):
            continue
        this = f"arrays[{k}]" if k < len(arrays) else f"a {type(array).__name__} that the function uses"
        for axis, (name, labels) in enumerate(reversed(_axes(array))):
            if name is not None:
                other, dims, known = names.setdefault(axis, (this, array.dims, name))
                if known != name:
                    raise ValueError(
                        f"{other} has the dimensions {dims} and {this} has {array.dims}, but map_reduce pairs axes "
                        "by position. Pass *xarray.broadcast(a, b), or plain arrays to ignore the names."
                    )
            if labels is not None:
                other, first = indexes.setdefault(axis, (this, labels))
                if not labels.equals(first):
                    raise ValueError(
                        f"{other} has the labels {_start(first)} and {this} has {_start(labels)}, but map_reduce "
                        "pairs values by position. Align them, as with b.reindex_like(a), or pass plain arrays to "
                        "ignore the labels."
                    )


def _start(labels: Any) -> str:
    return f"[{', '.join([*map(repr, labels[:4].tolist()), *['…'] * (len(labels) > 4)])}]"
