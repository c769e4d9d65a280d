"""The result of a fit of Dask arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..._text import printable
from .propagation import Derived, derived
from .result import FitResult
from .statuses import warn_of_failures


def _after_computing(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(self.compute(), name)(*args, **options)


class LazyFitResult(FitResult):
    """A `FitResult` of Dask arrays. A method that needs the numbers computes all the fits, each time it is called."""

    def compute(self, **options: Any) -> FitResult:
        """Run the fits once, with Dask's `options`, and bring all their results here."""
        (arrays,) = dask.compute(self._arrays(), **options)
        warn_of_failures(np.asarray(arrays["status"]))
        arrays = {name: np.asarray(array)[()] for name, array in arrays.items()}
        return FitResult(self.names, arrays, self.device, self._index, self._curve)

    @functools.cached_property
    def at_bound(self) -> Any:
        return da.zeros(self.params.shape, chunks=self.params.chunks, dtype=bool)

    def _on_host(self, array: Any) -> Any:
        return array

    def _delivered(self, values: Any) -> Any:
        return values

    def derive(self, f: Any) -> Any:
        if self.covariance is None:
            return super().derive(f)
        derived(f, self.names, np.ones((0, size := len(self.names))), np.ones((0, size, size)))  # which checks f
        function, types = functools.partial(derived, f, self.names, tied=self._tied), (self.params.dtype,) * 2
        return Derived(
            *da.apply_gufunc(function, "(p),(p,q)->(),()", self.params, self.covariance, output_dtypes=types)
        )

    predict = _after_computing("predict")
    residuals = _after_computing("residuals")
    r_squared = _after_computing("r_squared")
    form_error = _after_computing("form_error")
    support = _after_computing("support")
    plot = _after_computing("plot")
    save = _after_computing("save")
    to_frame = _after_computing("to_frame")

    def __repr__(self) -> str:
        return (
            f"FitResult: {math.prod(self._batch):,} lazy fits of shape {self._batch} in {self.status.npartitions:,} "
            f"chunks, of {printable(', '.join(self.names))}. compute() runs them."
        )
