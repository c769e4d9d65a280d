"""Shapes of Dask arrays whose points cannot be summed chunk by chunk."""

from typing import Any

import dask.array as da

from ...maths.shapes.catalogue import ZONES
from .split import computed, has_known_shape, in_chunks


def in_whole_fits(given: dict[str, Any]) -> dict[str, Any]:
    """Any neighbourhood may need any point, so every task gets the whole cloud, and it is `neighbors` that is cut."""
    points, neighbors = given["points"], given["neighbors"]
    if neighbors is not None:
        if given["groups"] is not None:
            raise ValueError("neighbors and groups both say which points a fit has. Pass one of them.")
        neighbors = has_known_shape(neighbors, "neighbors")
        neighbors = neighbors if isinstance(neighbors, da.Array) else in_chunks(da.asarray(neighbors), "auto")
        cloud = {"points": computed(points), "sigma": None, "sigma_of_cloud": computed(given["sigma"])}
        return given | cloud | {"neighbors": neighbors.rechunk({-1: -1}) if neighbors.ndim == 1 else neighbors}
    is_one_fit = points.ndim == (1 if points.dtype.kind == "c" else 2)
    if is_one_fit and given["method"] in ZONES:
        return given | {"points": has_known_shape(points, "points").rechunk(-1)}
    return given
