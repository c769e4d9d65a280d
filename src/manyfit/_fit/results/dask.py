"""The result of a fit of Dask arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..._text import printable
from .result import FitResult
from .statuses import warn_of_failures


def with_arrays(kind: type[FitResult], result: FitResult, arrays: Mapping[str, Any]) -> Any:
    made = object.__new__(kind)
    vars(made).update(vars(result) | dict(arrays))
    return made


class LazyFitResult(FitResult):
    """A `FitResult` of Dask arrays. A method that needs the numbers computes all the fits, each time it is called."""

    def compute(self, **options: Any) -> FitResult:
        """Run the fits once, with Dask's `options`, and bring all their results here."""
        (arrays,) = dask.compute(self._arrays(), **options)
        warn_of_failures(np.asarray(arrays["status"]), depth=3)
        return with_arrays(FitResult, self, {name: np.asarray(array)[()] for name, array in arrays.items()})

    @functools.cached_property
    def at_bound(self) -> Any:
        return da.zeros(self.params.shape, chunks=self.params.chunks, dtype=bool)

    @property
    def at(self) -> Any:
        return _LazyPicker(super().at)

    def predict(self, *args: Any, **options: Any) -> Any:
        return self.compute().predict(*args, **options)

    def residuals(self, *args: Any, **options: Any) -> Any:
        return self.compute().residuals(*args, **options)

    def r_squared(self, *args: Any, **options: Any) -> Any:
        return self.compute().r_squared(*args, **options)

    def plot(self, *args: Any, **options: Any) -> Any:
        return self.compute().plot(*args, **options)

    def save(self, *args: Any, **options: Any) -> None:
        self.compute().save(*args, **options)

    def to_frame(self) -> Any:
        return self.compute().to_frame()

    def __repr__(self) -> str:
        return (
            f"FitResult: {math.prod(self._batch):,} lazy fits of shape {self._batch} in {self.status.npartitions:,} "
            f"chunks, of {printable(', '.join(self.names))}. compute() runs them."
        )


class _LazyPicker:
    def __init__(self, picker: Any) -> None:
        self._picker = picker

    def __getitem__(self, index: Any) -> LazyFitResult:
        return with_arrays(LazyFitResult, self._picker[index], {})
