"""The arguments that all fits share, checked and gathered into a job."""

from __future__ import annotations

import math
import numbers
import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import BFLOAT16, Call, Input, View
from .._arrays.intake import filled
from .._arrays.kinds import is_from
from .._backends import Memory, Queue
from .._lang import BOOL, F32, F64, I8, I32, I64
from .._progress import Progress
from .._status import FitWarning, Status
from .geometry import Geometry
from .groups import Grouping, aligned, group_points
from .problem import Problem
from .runner import TYPICAL_PASSES, Job, Run, work_per_point
from .spec import Attempt, Source, Wanted

DEFAULT_TOL = {F32: 1e-7, F64: 1e-15}
DEFAULT_MAX_ITER = 2000
_LARGEST_MAX_ITER = 2**29
_SMALL = 2**16  # elements of an array that is cheap to copy or to fetch from a device


class Request:
    """Collects one call's arrays, and runs its fits."""

    def __init__(self, call: Call, geometry: Geometry, groups: Any) -> None:
        self.call, self.geometry = call, geometry
        self.columns: list[tuple[str, View]] = []
        self.data_types: list[np.dtype] = []
        self.numbers: list[float] = []
        self._tables: list[View] = []
        self.grouping: Grouping | None = None
        self.batch = geometry.batch
        if groups is not None:
            if len(geometry.shape) != 1:
                raise ValueError(
                    f"groups labels the points of a single list, but {geometry.name} holds a batch {geometry.batch}."
                )
            self.grouping = group_points(groups, geometry.count)
            self.batch = (len(self.grouping.index),)

    @property
    def index(self) -> Any:
        return None if self.grouping is None else self.grouping.index

    def take(self, array: Any, name: str) -> Input:
        taken = self.call.take(array, name)
        if taken.view.dtype.kind == "c":
            raise TypeError(f"{name} is complex, and must be real. Pass its real part or its magnitude.")
        return taken

    def arrange(self, taken: Input, name: str, role: str) -> list[tuple[str, View]]:
        """An array's column, and its mask's if it has one."""
        columns = []
        for each, view in ((role, taken.view), ("mask", taken.mask)):
            if view is not None:
                arranged = self.geometry.arrange(view)
                if arranged is None:
                    raise self.geometry.mismatch(name, view.shape)
                columns.append((each, arranged))
        return columns

    def add_sigma(self, sigma: Any) -> None:
        if sigma is None:
            return
        taken, geometry = self.take(sigma, "sigma"), self.geometry
        if not geometry.batch and geometry.count > 1 and taken.view.shape == (geometry.count,) * 2:
            raise ValueError("sigma is a covariance matrix, but errors must be independent. Pass standard deviations.")
        columns = self.arrange(taken, "sigma", "sigma")
        is_per_fit = geometry.is_per_fit(columns[0][1]) or (self.grouping is not None and taken.view.size > 1)
        if not is_per_fit and taken.view.size and (taken.view.queue is None or taken.view.size <= _SMALL):
            smallest = np.fmin.reduce(filled(taken), axis=None)
            if smallest <= 0:
                raise ValueError(
                    f"sigma holds {smallest:g}, but standard deviations must be positive. "
                    'For counts with empty bins, leave sigma out and pass loss="poisson"; NaN leaves a point out.'
                )
        self.columns += columns
        if type(sigma) not in (int, float):
            self.data_types.append(taken.view.dtype)

    def number(self, value: float) -> Source:
        self.numbers.append(value)
        return -1, len(self.numbers) - 1

    def _per_fit(self, values: Any, name: str, width: tuple[int, ...]) -> View:
        taken = self.take(aligned(values, self.index, name), name)
        view = taken.view if taken.mask is None else View.of(filled(taken))
        try:
            return view.broadcast(self.batch + width)
        except ValueError:
            wanted = f"{width} or {self.batch + width}" if width else f"the batch's shape, {self.batch}"
            raise ValueError(f"{name} has shape {view.shape}. It must broadcast to {wanted}.") from None

    def one_each(self, values: Any, name: str) -> Source:
        """A number for all fits, or one for each."""
        if isinstance(values, numbers.Real):
            return self.number(float(values))
        view = self._per_fit(values, name, ())
        self._tables.append(view.restride((*view.shape, 1), (*view.strides, 0)))
        return len(self._tables) - 1, 0

    def starts(self, p0: Any, names: Sequence[str], defaults: Sequence[float] | None) -> tuple[Source, ...]:
        """`p0` as a row of all the parameters, or as a mapping of some."""
        first = len(self.numbers)
        if p0 is None or isinstance(p0, Mapping):
            given = {} if p0 is None else p0
            if unknown := [name for name in given if name not in names]:
                raise ValueError(f"p0 names {unknown[0]!r}, but the parameters are {', '.join(names)}.")
            if defaults is None and len(given) < len(names):
                raise ValueError(f"p0 must give all of {', '.join(names)}, or be left out.")
            values = [given.get(name, defaults[j] if defaults else None) for j, name in enumerate(names)]
            sources = [self.one_each(value, f"p0[{name!r}]") for name, value in zip(names, values, strict=True)]
        elif type(p0) is list:
            sources = [self.number(value) for value in p0]
        else:
            self._tables.append(self._per_fit(p0, "p0", (len(names),)))
            sources = [(len(self._tables) - 1, j) for j in range(len(names))]
        if not all(map(math.isfinite, self.numbers[first:])):
            raise ValueError(
                f"p0 holds {next(v for v in self.numbers[first:] if not math.isfinite(v))}. Starts must be finite."
            )
        return tuple(sources)

    def _precision(self, dtype: Any) -> np.dtype:
        if dtype is None:
            common = np.result_type(*[np.float16 if each == BFLOAT16 else each for each in self.data_types])
            return F32 if common.kind == "f" and common.itemsize <= 4 else F64
        name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
        try:
            return {F32: F32, F64: F64}[np.dtype(name)]
        except (KeyError, TypeError):
            raise ValueError(f'dtype is {dtype!r}; use "float32", "float64" or None.') from None

    def _arrays(self, where: Any) -> list[View]:
        geometry, arrays = self.geometry, []
        for _, view in self.columns:
            is_shared = (
                view.queue is None
                and geometry.count <= _SMALL
                and 0 not in view.shape
                and not geometry.is_per_fit(view)
            )
            if len(geometry.points) > 1 and is_shared:  # made dense, a grid lets the points fold into one axis
                view = View.of(np.ascontiguousarray(view[(0,) * len(geometry.batch)].numpy()))
            arrays.append(view.broadcast(self.batch + geometry.points))
        arrays += self._tables
        if where is not None:
            arrays.append(self._per_fit(np.ma.filled(where, 0) if np.ma.is_masked(where) else where, "where", ()))
        if self.grouping is not None:
            lists = self.grouping.edges, self.grouping.by_length, self.grouping.order
            arrays += [View.of(each) for each in lists if each is not None]
        return arrays

    def solve(
        self,
        forms: tuple[Problem, Problem],
        start: tuple[Source, ...],
        *,
        absolute_sigma: bool,
        where: Any,
        covariance: bool,
        tol: float | None,
        max_iter: int | None,
        dtype: Any,
        progress: bool | None,
    ) -> dict[str, Any]:
        """The result's arrays. `forms` are the problem's fast form and its careful one, which may be the same."""
        call, batch, size, type = self.call, self.batch, forms[0].size, self._precision(dtype)
        settings = {
            "tol": _checked_tol(tol, type),
            "max_iter": _checked_max_iter(max_iter),
            "absolute_sigma": bool(absolute_sigma),
        }
        arrays, fits = self._arrays(where), math.prod(batch)
        work = TYPICAL_PASSES * math.prod(self.geometry.shape) * work_per_point(Attempt(forms[0], type, False))
        nbytes = (
            math.prod(self.geometry.shape) * arrays[0].dtype.itemsize + fits * (size + 2) ** (1 + bool(covariance)) * 4
        )
        at_once = len(self.columns) * 8 * self.geometry.count
        device = call.choose(work, nbytes, float64=type == F64, at_once=at_once)
        careful = Attempt(forms[1], F64 if device._target.has_float64 else F32, False)
        is_same = forms[0] is forms[1] and careful.type == type
        attempts = (careful,) if is_same else (Attempt(forms[0], type, True), careful)
        wanted = Wanted(type, I32 if self.geometry.count < 2**31 else I64, bool(covariance))
        roles = tuple([role for role, _ in self.columns])
        job = Job(
            attempts,
            roles,
            len(self._tables),
            where is not None,
            batch,
            start,
            self.numbers,
            wanted,
            settings,
            self.grouping,
        )
        outputs = {
            "params": ((*batch, size), type), "chi2": (batch, type), "n_points": (batch, wanted.count_type),
            "dof": (batch, wanted.count_type), "n_iter": (batch, I32), "status": (batch, I8), "success": (batch, BOOL),
        }  # fmt: skip
        if covariance:
            outputs |= {"stderr": ((*batch, size), type), "covariance": ((*batch, size, size), type)}
        is_queued = call.is_queued
        with Progress(progress, fits, "fitting") as bar:

            def run(queue: Queue, views: Sequence[View], places: Mapping[str, Memory]) -> None:
                Run(job, queue, views, places, may_wait=not is_queued).all(bar)

            results = call.compute(arrays, outputs, run, None if self.grouping else batch)
        if not is_queued and call.kind.queue is None:
            _warn_of_failures(results["status"])
        return call.deliver(results)


def plain_start(p0: Any, index: Any) -> Any:
    """`p0` as None, a mapping, a list of floats or, for a start per fit, an array."""
    if p0 is None or isinstance(p0, Mapping):
        return p0
    if type(p0) in (tuple, list) and all([isinstance(value, float | int) for value in p0]):
        return list(map(float, p0))
    if is_from(p0, "pandas", "DataFrame") or is_from(p0, "pandas", "Series"):
        if all(isinstance(name, str) for name in p0.keys()):  # noqa: SIM118 (iterating a Series gives its values)
            return dict(p0.items())
        p0 = aligned(p0, index, "p0")
    if not hasattr(p0, "__dlpack__"):
        try:
            p0 = np.asarray(p0, float)
        except (TypeError, ValueError):
            raise ValueError(
                "p0 must be a row of numbers, an array with a row per fit, or a mapping from names."
            ) from None
    if isinstance(p0, np.ndarray) and p0.ndim < 2 and p0.dtype.kind in "biuf":
        return list(np.ma.filled(p0.astype(float), np.nan).reshape(-1).tolist())
    return p0 if len(p0.shape) else p0[None]


def _checked_tol(tol: Any, type: np.dtype) -> float:
    if tol is None:
        return DEFAULT_TOL[type]
    if not isinstance(tol, numbers.Real) or not 0 <= float(tol) < 1:
        raise ValueError(f"tol is {tol!r}; it is a fraction of the cost, from 0 up to but not including 1.")
    return float(tol)


def _checked_max_iter(max_iter: Any) -> int:
    if max_iter is None:
        return DEFAULT_MAX_ITER
    if not isinstance(max_iter, numbers.Real) or not float(max_iter) >= 0 or float(max_iter) % 1 > 0:
        raise ValueError(f"max_iter is {max_iter!r}; use a whole number that is not negative.")
    return operator.index(int(min(float(max_iter), _LARGEST_MAX_ITER)))


def count_statuses(status: np.ndarray) -> dict[Status, int]:
    counts = {each: int(np.count_nonzero(status == int(each))) for each in Status}
    return {each: count for each, count in counts.items() if count}


def _warn_of_failures(status: np.ndarray) -> None:
    if np.count_nonzero(status):
        counts = count_statuses(status)
        failed = {each: n for each, n in counts.items() if each not in (Status.CONVERGED, Status.SKIPPED)}
        if failed:
            listed = ", ".join(f"{n:,} {each.name}" for each, n in failed.items())
            message = f"{sum(failed.values()):,} of {status.size:,} fits failed: {listed}. See the result's status."
            warnings.warn(message, FitWarning, stacklevel=4)
