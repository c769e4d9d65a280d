"""Aligning or refusing labelled arrays that their own library would pair otherwise than by position."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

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


def aligned(other: Any, name: str, a: Any, axis: int | None = None) -> Any:
    """`other` without labels, to broadcast with `a`. Dimensions are paired by name, and a Series goes along `axis`."""
    if not hasattr(other, "attrs") or not (own := _axes(other)) or not (theirs := _axes(a)):
        return unlabelled(other)
    if by_name := (own[0][0] is not None and theirs[0][0] is not None):
        if strangers := [dim for dim in other.dims if dim not in a.dims]:
            raise ValueError(f"{name} has the dimension {strangers[0]!r}, but the array has only {a.dims}.")
        places = [a.dims.index(dim) for dim in other.dims]
    elif len(own) == 1 and axis is not None and other.shape[0] == a.shape[axis]:
        places = [axis]
    else:
        places = list(range(len(theirs) - len(own), len(theirs)))
    for (_, labels), place in zip(own, places, strict=True):
        if place >= 0 and labels is not None and (first := theirs[place][1]) is not None and not labels.equals(first):
            raise ValueError(
                f"the array has the labels {_start(first)} and {name} has {_start(labels)}, but values are paired by "
                "position. Align them, as with reindex or reindex_like, or pass a plain array to ignore the labels."
            )
    if not by_name:
        return unlabelled(other)
    ordered = other.transpose(*(dim for dim in a.dims if dim in other.dims))
    return ordered.data.reshape([other.sizes.get(dim, 1) for dim in a.dims])


def aligned_where(where: Any, a: Any, axis: int | None) -> Any:
    """As in pandas, a condition on a table's column picks rows, and one that is missing is false."""
    is_series = is_from(where, "pandas", "Series")
    if not (is_series or is_from(where, "pandas", "DataFrame")):
        return aligned(where, "where", a)
    picks_rows = is_series and is_from(a, "pandas", "DataFrame") and len(where) == len(a)
    if picks_rows and where.index.equals(a.columns):
        picks_rows = axis != 1 and where.index.equals(a.index)
    aligned(where, "where", a, 0 if picks_rows else None)
    if all(dtype.kind == "b" for dtype in ([where.dtype] if is_series else where.dtypes)):
        where = where.to_numpy(bool, na_value=False)
    return np.asarray(where)[:, None] if picks_rows else where


def checked_groups(groups: Any, a: Any, axis: int) -> Any:
    """Labelled keys must have the labels of `a`'s axis. xarray's become pandas', which keep their names and times."""
    keys = list(groups) if isinstance(groups, tuple) else [groups]
    indexes = [own[0][1] for key in keys if (own := _axes(key)) and own[0][1] is not None]
    for labels in indexes[1:]:
        if not labels.equals(indexes[0]):
            raise ValueError(
                f"one key of groups has the labels {_start(indexes[0])} and another has {_start(labels)}, but they are "
                "paired by position. Align them, as with reindex, or pass plain arrays to ignore the labels."
            )
    for k, key in enumerate(keys):
        if (own := _axes(key)) and (theirs := _axes(a)):
            if None not in (own[0][0], theirs[axis][0]) and own[0][0] != theirs[axis][0]:
                raise ValueError(
                    f"groups lies along {own[0][0]!r}, but axis {axis} is {theirs[axis][0]!r}. "
                    f"Pass axis=a.get_axis_num({own[0][0]!r})."
                )
            if key.shape[0] == a.shape[axis]:
                aligned(key.index.to_series() if is_from(key, "pandas", "DataFrame") else key, "groups", a, axis)
        if is_from(key, "xarray", "DataArray") and key.ndim == 1:
            keys[k] = key.to_series()
    return tuple(keys) if isinstance(groups, tuple) else keys[0]


def unlabelled(array: Any) -> Any:
    """What an xarray object holds, which may be a Dask array."""
    is_xarray = hasattr(array, "dims") and any(is_from(array, "xarray", name) for name in ("DataArray", "Variable"))
    return array.data if is_xarray else array


def _start(labels: Any) -> str:
    return f"[{', '.join([*map(repr, labels[:4].tolist()), *['…'] * (len(labels) > 4)])}]"
