"""Reductions over any axes: arguments, then a plan, then kernels that merge accumulators' states."""

from .api.functions import (
    argmax,
    argmin,
    map_reduce,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanstd,
    nansum,
    nanvar,
    std,
    sum,
    summarize,
    var,
)

__all__ = [
    "argmax", "argmin", "map_reduce", "max", "mean", "min", "nanargmax", "nanargmin", "nanmax", "nanmean",
    "nanmin", "nanstd", "nansum", "nanvar", "std", "sum", "summarize", "var",
]  # fmt: skip
