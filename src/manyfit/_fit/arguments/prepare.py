"""The arguments that all fits share, checked and gathered into a job."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..._arrays import BFLOAT16, Call, Input, View
from ..._arrays.call import Outputs
from ..._arrays.checks import checked_flag, checked_type
from ..._arrays.intake import filled
from ..._backends import Memory, Queue
from ..._backends.replay import Tape
from ..._lang import BOOL, F32, F64, I8, I32, I64
from ..._progress import Progress
from ..kernels.spec import SHARED, Attempt, Options, OutputSpec, Source
from ..maths.losses import ROBUST
from ..maths.problem import Problem
from ..plan import TYPICAL_PASSES, work_per_point, work_per_step
from ..results.statuses import warn_of_failures
from ..run.attempts import Run
from ..run.job import Job
from .axes import Axes
from .groups import Grouping, aligned, group_points

DEFAULT_TOL = {F32: 1e-7, F64: 1e-15}
DEFAULT_MAX_ITER = 2000
_LARGEST_MAX_ITER = 2**29
_SMALL = 2**16  # elements of an array that is cheap to copy or to fetch from a device

# Set by fits of Dask arrays: what runs the job in place of `Run`. Their chunks do not warn.
run_maker: ContextVar[Callable[..., Run] | None] = ContextVar("run_maker", default=None)


class Request:
    """Collects one call's arrays, and runs its fits."""

    def __init__(self, call: Call, geometry: Axes, groups: Any, records: bool = False) -> None:
        self.call, self.geometry = call, geometry
        self.columns: list[tuple[str, View]] = []
        self.data_types: list[np.dtype] = []
        self.numbers: list[float] = []
        self._tables: list[View] = []
        self.is_complex = False
        # For a call that may be repeated:
        self._records = records
        self.tape: Tape | None = None
        self.has_looked = False  # at an array's values, which a replay would not
        self.outputs: Outputs = {}
        self.places: Mapping[str, Memory] = {}
        self.grouping: Grouping | None = None
        self.batch = geometry.batch
        if groups is not None:
            if len(geometry.shape) != 1:
                raise ValueError(
                    f"groups labels the points of a single list, but {geometry.name} holds a batch {geometry.batch}."
                )
            self.grouping = group_points(groups, geometry.length)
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

    def add_sigma(self, sigma: Any, loss: str) -> None:
        if sigma is None:
            return
        taken, geometry = self.take(sigma, "sigma"), self.geometry
        if not geometry.batch and geometry.length > 1 and taken.view.shape == (geometry.length,) * 2:
            raise ValueError("sigma is a covariance matrix, but errors must be independent. Pass standard deviations.")
        columns = self.arrange(taken, "sigma", "noise" if loss == "poisson" else "sigma")
        is_per_fit = geometry.is_per_fit(columns[0][1]) or (self.grouping is not None and taken.view.size > 1)
        if not is_per_fit and taken.view.size and (taken.view.queue is None or taken.view.size <= _SMALL):
            self.has_looked |= taken.view.queue is not None  # on the CPU, a replay fails and goes the long way
            smallest = np.fmin.reduce(filled(taken), axis=None)
            if smallest < 0 or (smallest == 0 and loss != "poisson"):
                raise ValueError(
                    f"sigma holds {smallest:g}, but standard deviations must be positive. "
                    'For counts with empty bins, leave sigma out and pass loss="poisson"; NaN leaves a point out.'
                )
        self.columns += columns
        if type(sigma) not in (int, float):
            self.data_types.append(taken.view.dtype)

    def bounded(self, options: Options) -> set[int]:
        """The parameters that may have a finite bound."""
        return {
            j
            for j, pair in enumerate(options.bounds)
            if any(table != SHARED or math.isfinite(self.numbers[k]) for table, k in pair)
        }

    def number(self, value: float) -> Source:
        self.numbers.append(value)
        return SHARED, len(self.numbers) - 1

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

    def row_each(self, rows: Any, name: str, size: int) -> list[Source]:
        """An array with a row of numbers for each fit."""
        self._tables.append(self._per_fit(rows, name, (size,)))
        return [(len(self._tables) - 1, j) for j in range(size)]

    def _precision(self, dtype: Any) -> np.dtype:
        if dtype is None:
            return _common_precision(*self.data_types)
        return checked_type(dtype)

    def _arrays(self, where: Any) -> list[View]:
        geometry, arrays = self.geometry, []
        for _, view in self.columns:
            is_shared = (
                view.queue is None
                and geometry.length <= _SMALL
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
        options: Options,
        draws: np.ndarray | None,
        f_scale: float,
        given: Mapping[str, Any],
    ) -> dict[str, Any]:
        """The result's arrays. `forms` are the problem's fast form and its careful one, which may be the same, and
        `given` holds the public call's arguments."""
        call, batch, size, type = self.call, self.batch, forms[0].reported, self._precision(given["dtype"])
        where, covariance = given["where"], checked_flag(given["covariance"] or False, "covariance")
        settings = {
            "tol": _checked_tol(given["tol"], type, options.loss),
            "max_iter": _checked_max_iter(given["max_iter"], given["maxfev"]),
            "absolute_sigma": checked_flag(given["absolute_sigma"] or False, "absolute_sigma")
            or options.loss == "poisson",
            "f_scale": min(f_scale, 1e38),
        }
        arrays, fits = self._arrays(where), math.prod(batch)
        # A core does a fit's operations, most of them fused, at twice the rate that the choice of a device assumes.
        work = fits * work_per_step(size) + math.prod(self.geometry.shape) * work_per_point(forms[0], type)
        work *= TYPICAL_PASSES // 2 * (1 if draws is None else len(draws))
        nbytes = sum([view.distinct_bytes for view in arrays]) + fits * (size + 2) ** (1 + covariance) * type.itemsize
        at_once = len(self.columns) * 8 * self.geometry.length
        device = call.choose(work, nbytes, float64=type == F64, at_once=at_once)
        widest = F64 if device._target.has_float64 else F32
        careful = Attempt(forms[widest == F64 or not forms[1].needs_float64], widest, False)
        is_same = forms[0] is careful.problem and careful.type == type
        first = [] if is_same else [Attempt(forms[0], type, True)]
        attempts = (*first, careful, *([Attempt(forms[0], widest, False, True)] if options.floors else []))
        has_bounds = bool(options.bounds or options.floors)
        wanted = OutputSpec(type, I32 if self.geometry.length < 2**31 else I64, covariance, has_bounds)
        roles = tuple([role for role, _ in self.columns])
        job = Job(
            attempts,
            roles,
            len(self._tables),
            where is not None,
            batch,
            options,
            draws,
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
        if has_bounds:
            outputs["at_bound"] = (*batch, size), BOOL
        is_queued, make = call.is_queued, run_maker.get()
        with Progress(given["progress"], fits, "fitting") as bar:

            def run(queue: Queue, views: Sequence[View], places: Mapping[str, Memory]) -> None:
                if self._records and (is_queued or queue.target.is_cpu):
                    queue = self.tape = Tape(queue)
                    self.outputs, self.places = outputs, places
                (make or Run)(job, queue, views, places, may_wait=not is_queued).all(bar)

            results = call.compute(arrays, outputs, run, None if self.grouping else batch)
        if not is_queued and call.kind.queue is None and make is None:
            warn_of_failures(results["status"], depth=4 + forms[0].needs_origin)
        return call.deliver(results)


def real_parts(taken: Input) -> list[Input]:
    """The two parts of a complex array, in place."""
    view, mask = taken
    real = View(view.memory, view.dtype.type(0).real.dtype.newbyteorder(view.dtype.byteorder), (), (), view.queue)
    return [Input(real.restride(view.shape, tuple(2 * stride for stride in view.strides), k), mask) for k in (0, 1)]


@functools.lru_cache(256)
def _common_precision(*dtypes: np.dtype) -> np.dtype:
    common = np.result_type(*[np.float16 if each == BFLOAT16 else each for each in dtypes])
    return F32 if common in (np.float16, np.float32, np.complex64) else F64


def _checked_tol(tol: Any, type: np.dtype, loss: str) -> float:
    if tol is None:  # under a robust loss most of the cost may be outliers', which no step can lower
        return DEFAULT_TOL[type] * (1e-3 if loss in ROBUST else 1)
    if not isinstance(tol, numbers.Real) or not 0 <= float(tol) < 1:
        raise ValueError(f"tol is {tol!r}; it is a fraction of the cost, from 0 up to but not including 1.")
    return float(tol)


def _checked_max_iter(max_iter: Any, maxfev: Any) -> int:
    if maxfev is not None:
        if max_iter is not None:
            raise TypeError("max_iter and maxfev mean the same. Pass one of them.")
        max_iter = maxfev or None  # SciPy reads maxfev=0 as its default
    if max_iter is None:
        return DEFAULT_MAX_ITER
    if not isinstance(max_iter, numbers.Real) or not float(max_iter) >= 0 or float(max_iter) % 1 > 0:
        raise ValueError(f"max_iter is {max_iter!r}; use a whole number that is not negative.")
    return int(min(float(max_iter), _LARGEST_MAX_ITER))
