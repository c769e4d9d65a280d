"""What a fit returns."""

from __future__ import annotations

import functools
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.kinds import kind_of
from ..._backends import Device
from ..._status import FitWarning, Status
from ..._text import printable
from ..._trace import TraceError
from ..arguments.predictors import TracedModel
from ..maths.losses import LIKELIHOODS
from . import ARRAYS, COUPLING, POSTERIOR
from .statuses import count_statuses, users_depth


class FitResult:
    """The fits of one call. Arrays are of the data's kind and on its device; one fit has the batch shape `()`.

    `fit[name]` is one parameter of every fit, and `fit.at[i, j]` is one fit. Like the pair that SciPy returns, the
    result unpacks and indexes as `(params, covariance)`. It keeps no data, so the methods that need them take them. The
    result for a Dask array is lazy, and its `compute()` gives an ordinary one.

    Attributes:
        names: The parameters' names.
        params: Shape `(*batch, P)`.
        stderr, covariance: Shapes `(*batch, P)` and `(*batch, P, P)`, or None with `covariance=False`.
        chi2: The weighted sum of squared residuals; twice SciPy's cost for a robust loss; Poisson's deviance.
        n_points, dof: The points that were not missing, and the real numbers among them less the free parameters.
        n_iter: The steps that were tried.
        status, success: Each fit's `Status`, and whether that is `CONVERGED`.
        device: The name of the device that did the work.
    """

    names: tuple[str, ...]
    params: Any
    stderr: Any
    covariance: Any
    chi2: Any
    n_points: Any
    dof: Any
    n_iter: Any
    status: Any
    success: Any
    device: str

    def __init__(
        self, _names: tuple[str, ...], _arrays: Mapping[str, Any], _device: str, _index: Any, _curve: TracedModel | None
    ) -> None:
        self.names, self.device, self._index, self._curve = _names, _device, _index, _curve
        self.stderr = self.covariance = None
        vars(self).update(_arrays)

    @functools.cached_property
    def at_bound(self) -> Any:
        """Shape `(*batch, P)`. Such a parameter's error is NaN, and the others' are computed with it held."""
        return kind_of(self.params).from_host(np.zeros(tuple(self.params.shape), bool))

    @property
    def compiled(self) -> bool:
        """False if the model was called on the host; see `SlowModelWarning`."""
        return self._curve is None or not self._curve.source.get("is_called", self._curve.source["x"] == "host")

    @functools.cached_property
    def prior_chi2(self) -> Any:
        """What the priors add to the cost, which `chi2` leaves out. Zero without priors."""
        return self._delivered(self._on_host(self.chi2) * 0)

    @property
    def aic(self) -> Any:
        """Akaike's information criterion, to compare models of the same data: the lower, the better."""
        return self._criterion(lambda count: 2)

    @property
    def bic(self) -> Any:
        """The Bayesian information criterion, which charges log(n) for a parameter where `aic` charges 2."""
        return self._criterion(np.log)

    def _criterion(self, penalty: Callable[[Any], Any]) -> Any:
        """-2·log L, but for a term of the data alone, and a `penalty` for each free parameter."""
        if self._curve is None:
            raise AttributeError("a shape has no aic or bic. See chi2 and dof.")
        chi2, source = self._on_host(self.chi2), self._curve.source
        if "loss" not in source:
            message = (
                "this result's file does not name its loss, so aic and bic are NaN. With n = n_points and k = n - dof, "
                "aic is n*log(chi2/n) + 2*k, or under Poisson's loss chi2 + 2*k; bic has k*log(n) for 2*k."
            )
            warnings.warn(message, FitWarning, stacklevel=users_depth())
            return self._delivered(chi2 * math.nan)
        count = self._on_host(self.n_points) * (2.0 if self._curve.is_complex else 1.0)
        with np.errstate(all="ignore"):
            misfit = chi2 if source["loss"] in LIKELIHOODS else count * np.log(chi2 / count)
            return self._delivered((misfit + source["free"] * penalty(count)).astype(chi2.dtype))

    def _on_host(self, array: Any) -> Any:
        return to_numpy(array)

    def derive(self, f: str | Callable[..., Any]) -> Any:
        """The named pair `(value, stderr)` of a quantity that follows from the parameters, for every fit.

        `f` is a formula such as `"Ktrans/ve"`, or a function whose arguments are named as parameters are, or that takes
        them all in order. The error is propagated to first order, with all correlations.
        """
        from .propagation import Derived, derived

        found = derived(f, self.names, to_numpy(self.params), self._covariance("derive"), self._tied)
        return Derived(*map(self._delivered, found))

    @property
    def _tied(self) -> tuple[int, ...]:
        return () if self._curve is None else tuple(self._curve.source.get("tied", ()))

    def _covariance(self, task: str) -> np.ndarray:
        if self.covariance is None:
            raise ValueError(f"{task} needs the covariance, which this result lacks. Fit without covariance=False.")
        return to_numpy(self.covariance)

    @property
    def groups(self) -> Any:
        """The sorted labels (a pandas MultiIndex for several keys), or None."""
        return self._index if self._index is None or self._index.nlevels > 1 else self._index.to_numpy()

    @property
    def _batch(self) -> tuple[int, ...]:
        return tuple(self.params.shape[:-1])

    def _arrays(self) -> dict[str, Any]:
        """Those of `ARRAYS` that it holds."""
        return {name: array for name in (*ARRAYS, *COUPLING, *POSTERIOR) if (array := vars(self).get(name)) is not None}

    def __iter__(self) -> Iterator[Any]:
        return iter((self.params, self.covariance))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, key: str | int | slice) -> Any:
        if not isinstance(key, str):
            try:
                return (self.params, self.covariance)[key]
            except (IndexError, TypeError) as error:
                raise type(error)(
                    f"a result indexes by name, or as (params, covariance). For one fit, use .at[{key}]."
                ) from None
        if key not in self.names:
            raise KeyError(f"there is no parameter {key!r}; they are {', '.join(self.names)}")
        place = self.names.index(key)
        return self.params[..., place] if self._batch else self.params[place]

    @property
    def at(self) -> _Picker:
        """`fit.at[i, j]` is the result of one fit; slices give several."""
        return _Picker(self)

    def predict(self, x: Any, groups: Any = None, *, return_std: bool = False) -> Any:
        """The fitted model at `x`, which is shared or per fit as in the call, laid out like `y`.

        With `groups`, one label per point, each point gets its own group's curve. `return_std` gives the pair of the
        curve and its standard error, which leaves out the noise of a new measurement.
        """
        if self._curve is None:
            raise TypeError("a shape is not a function of x, so it has no predict. See params, and residuals(points).")
        fitted = self._evaluate("predict", x, None, groups)
        if not return_std:
            return fitted
        from .propagation import Spread, curve_errors

        def curves(params: np.ndarray) -> np.ndarray:
            moved = FitResult(self.names, {"params": params}, self.device, self._index, self._curve)
            return to_numpy(moved.predict(x, groups))

        params, is_exact = to_numpy(self.params), self._curve.source["x"] not in ("host", "curve")
        spread = Spread(params, self._covariance("return_std"), self._tied)
        std = curve_errors(curves, spread, to_numpy(self.at_bound), is_exact)
        return fitted, self._delivered(std.astype(params.dtype))

    def residuals(self, x: Any, y: Any = None, groups: Any = None, *, neighbors: Any = None) -> Any:
        """`y` minus the fitted model at `x`, unweighted. For a shape, `residuals(points)` gives signed distances.

        They are positive outside a round shape, on the side of a plane's normal, and to the left of a line.
        `groups` and `neighbors` are as in the fit.
        """
        if self._curve is None and y is None:
            return self._delivered(self._measured("residuals", x, groups, neighbors).residuals())
        if neighbors is not None and self._curve is not None:
            raise TypeError("neighbors is for shapes, and this result holds curves. Pass x and y alone.")
        return self._evaluate("residuals", x, y, groups)

    def form_error(self, points: Any, groups: Any = None, *, neighbors: Any = None) -> Any:
        """The largest signed distance of `points` from each shape less the smallest: the roundness or flatness.

        `groups` and `neighbors` are as in the fit.
        """
        return self._delivered(self._measured("form_error", points, groups, neighbors).form_error())

    def support(self, points: Any, tolerance: Any, groups: Any = None, *, neighbors: Any = None) -> Any:
        """The named pair `(inliers, coverage)`, which tells a shape that is there from one that merely converged.

        `inliers` is the share of each fit's `points` within `tolerance` of it. `coverage` is the share of the full turn
        that those occupy, or None for a line or a plane. `groups` and `neighbors` are as in the fit.
        """
        found = self._measured("support", points, groups, neighbors).support(tolerance)
        return found._make(None if each is None else self._delivered(each) for each in found)

    def _delivered(self, values: np.ndarray) -> Any:
        return kind_of(self.params).from_host(values)

    def _measured(self, task: str, points: Any, groups: Any, neighbors: Any) -> Any:
        from .shapes import Measured

        if self._curve is not None:
            raise TypeError(f"{task} is for shapes, and this result holds curves. See residuals(x, y).")
        self._check_groups(groups, is_needed=True)
        return Measured(self.names, to_numpy(self.params), self._index, points, groups, neighbors)

    def _check_groups(self, groups: Any, is_needed: bool) -> None:
        if is_needed and self._index is not None and groups is None:
            raise ValueError("this result has groups. Pass groups=, with each point's label.")
        if groups is not None and self._index is None:
            raise ValueError("groups was given, but this result has none.")

    def r_squared(self, x: Any, y: Any, groups: Any = None) -> Any:
        """The share of each fit's variance that its model explains, unweighted and without the missing points.

        `x`, `y` and `groups` are as in the fit.
        """
        if self._curve is None:
            raise TypeError("a shape has no r_squared. See chi2, and residuals(points).")
        return self._evaluate("r_squared", x, y, groups)

    def _evaluate(self, task: str, x: Any, y: Any, groups: Any) -> Any:
        from .in_numpy import in_numpy

        if self._curve is None or (task != "predict" and y is None):
            raise TypeError("pass the points alone for a shape, and x and y for a curve.")
        self._check_groups(groups, is_needed=task != "predict")
        if (curves := self._traced_at(x, y, groups)) is None:
            from .on_host import by_calling

            values = by_calling(task, self._curve, self.params, x, y, self._index, groups)
        elif device := curves.device_for_kernel():
            from .in_kernel import in_kernel

            return in_kernel(task, curves, device)
        else:
            values = in_numpy(task, curves, self._index, groups)
        return self._delivered(values)

    def _traced_at(self, x: Any, y: Any, groups: Any) -> Any:
        """None for a model that is called or is a whole curve, or whose trace held only for the fit's own x."""
        from .curves import Curves

        assert self._curve is not None
        if self._curve.source["x"] == "real" and self._curve.function and "x_axes" in self._curve.source:
            from ..arguments.host.real_x import most_axes, on_host

            if most_axes(on_host(x)) > self._curve.source["x_axes"]:  # it may now differ between the fits
                return None
        if self._curve.source["x"] in ("host", "curve"):
            return None
        try:
            return Curves(self._curve, self.params, x, y, groups is not None)
        except TraceError:
            if self._curve.function is None or "formula" in self._curve.source:
                raise
            return None

    def plot(self, x: Any = None, y: Any = None, groups: Any = None, *, neighbors: Any = None) -> Any:
        """A Matplotlib figure, to `savefig`. A batch shows a map of each parameter, without the fits that failed.

        One fit, or groups, show data, fit and residuals, given `x` and `y` or a shape's points. `groups` and
        `neighbors` are as in the fit.
        """
        from .plotting import draw

        arrays = {name: to_numpy(array)[()] for name, array in self._arrays().items()}
        return draw(FitResult(self.names, arrays, self.device, self._index, self._curve), x, y, groups, neighbors)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to `path`, for `manyfit.load`. A function of your own is not saved: pass it to `load`, to predict."""
        from .saving import save

        save(self, path)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row per fit, indexed by label or by place in the batch."""
        import pandas as pd

        columns = dict(zip(self.names, to_numpy(self.params).reshape(-1, len(self.names)).T, strict=True))
        if self.stderr is not None:
            errors = to_numpy(self.stderr).reshape(-1, len(self.names)).T
            columns |= {f"{name}_stderr": column for name, column in zip(self.names, errors, strict=True)}
        columns |= {name: to_numpy(getattr(self, name)).reshape(-1) for name in ("chi2", "n_points", "dof", "n_iter")}
        words = [each.name.lower() for each in Status]
        columns["status"] = pd.Categorical.from_codes(to_numpy(self.status).reshape(-1), words)
        return pd.DataFrame(columns, index=self._frame_index())

    def _frame_index(self) -> Any:
        import pandas as pd

        is_grid = self._index is None and len(self._batch) > 1
        return pd.MultiIndex.from_product(list(map(range, self._batch))) if is_grid else self._index

    def __repr__(self) -> str:
        counts, params = count_statuses(to_numpy(self.status)), to_numpy(self.params)
        names = [printable(name).ljust(max(map(len, self.names))) for name in self.names]
        if not self._batch:
            errors = [""] * len(names) if self.stderr is None else [f" ± {each:.2g}" for each in to_numpy(self.stderr)]
            head = f"{next(iter(counts)).name.lower()} on {self.device} after {int(self.n_iter)} iterations"
            head += f", chi2 = {float(self.chi2):.6g} with {int(self.dof)} degrees of freedom"
            lines = [f"{name} = {value:.8g}{error}" for name, value, error in zip(names, params, errors, strict=True)]
            return "\n  ".join([f"FitResult: {head}", *lines])
        listed = ", ".join(f"{count:,} {status.name.lower()}" for status, count in counts.items()) or "none"
        lines = [f"FitResult: {math.prod(self._batch):,} fits of shape {self._batch} on {self.device}: {listed}"]
        if Status.CONVERGED in counts:
            percentiles = np.percentile(params[to_numpy(self.success)], [5, 50, 95], axis=0)
            for name, (low, middle, high) in zip(names, percentiles.T, strict=True):
                lines.append(f"{name}  median {middle:.6g}, 5% to 95%: {low:.6g} to {high:.6g}")
        return "\n  ".join(lines)


class _Picker:
    def __init__(self, result: FitResult) -> None:
        self._result = result

    def __getitem__(self, index: Any) -> FitResult:
        result = self._result
        parts = index if isinstance(index, tuple) else (index,)
        np.broadcast_to(False, result._batch)[parts]  # NumPy's own error, unless the index suits the batch
        arrays = {
            name: array[parts + (slice(None),) * (len(array.shape) - len(result._batch))]
            for name, array in result._arrays().items()
        }
        ndim, labels, curve = len(arrays["status"].shape), result._index, result._curve
        labels = labels[np.arange(len(labels))[parts]] if labels is not None and ndim == 1 else None
        if curve is not None and ndim != len(result._batch):
            curve = curve._replace(axes=tuple(range(ndim, ndim + len(curve.axes))))
        return type(result)(result.names, arrays, result.device, labels, curve)


def restore(stored: Any, device: Device | None = None, function: Any = None) -> FitResult:
    """The arrays come back as NumPy's, whatever `device` says."""
    from .saving import read

    return FitResult(*read(stored, function))
