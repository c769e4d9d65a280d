"""From a call's arguments, by name, to its job."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.checks import checked_flag
from ..._lang import F32, F64, I32, I64
from ..kernels.spec import OutputSpec
from ..maths.losses import FIRST_UNDER, LIKELIHOODS, ROBUST
from ..maths.solver import DEFAULT_MAX_ITER
from ..run.job import Form, Job
from .curves import pose_curves
from .intake import SMALL, Intake, result_type
from .parameters import Posed
from .shapes import pose_shapes

DEFAULT_TOL = {F32: 1e-7, F64: 1e-15}
_HOST_TOL = 1e-10  # differences resolve little more, and each further step calls the model for every parameter
_LARGEST_MAX_ITER = 2**29


def prepare(given: Mapping[str, Any]) -> tuple[Job, Posed]:
    """`given` holds all arguments of `curve_fit`, or those of a shape's function and its name as "shape".

    Our own callers may add a "route", "compiled" or "host"; the fits on which a called model is `tried`, like `where`;
    and for `manyfit.scipy`, "is_adapted", a "signature", and the "jac" and "noise" of a called model. A posterior has
    its "sampling" and, if these fits are part of a larger call, their "places" in it. With `shared`, there may be a
    "shared_start" and, for one pass of several calls, the "warm" starts. A call that "is_repeated" gives no warnings,
    and one that "is_provisional" none of failed fits.
    """
    posed = pose_shapes(given) if "shape" in given else pose_curves(given)
    intake, options = posed.intake, posed.options
    final = result_type(posed.data_types, given["dtype"])
    type, tol = (final, DEFAULT_TOL[final]) if posed.host is None else (F64, _HOST_TOL)
    tol *= posed.problems[0].tol_factor if type == F64 else 1
    covariance = checked_flag(given["covariance"] or False, "covariance")
    is_known = checked_flag(given["absolute_sigma"] or False, "absolute_sigma")
    is_known = is_known or options.loss in LIKELIHOODS or bool(options.priors)
    settings = {
        "tol": _checked_tol(given["tol"], tol, options.loss),
        "max_iter": _checked_max_iter(given["max_iter"], given["maxfev"]),
        "absolute_sigma": is_known,
        "f_scale": min(posed.f_scale, 1e38),
        **posed.settings,
    }
    if posed.neighbors is None:
        arrays = {f"column{k}": _for_every_fit(intake, view) for k, (_, view) in enumerate(posed.columns)}
    else:
        arrays = {f"column{k}": view.broadcast(intake.batch + view.shape) for k, (_, view) in enumerate(posed.columns)}
        arrays["neighbors"] = posed.neighbors
    arrays |= {f"table{k}": view for k, view in enumerate(posed.sources.tables)}
    if (where := given["where"]) is not None:
        arrays["where"] = intake.per_fit(np.ma.filled(where, 0) if np.ma.is_masked(where) else where, "where")
    if (grouping := intake.grouping) is not None:
        arrays |= {"edges": View.of(grouping.edges), "by_length": View.of(grouping.by_length)}
        arrays |= grouping.gathered({name: view for name, view in arrays.items() if name.startswith("column")})
    points, shared = intake.axes.length, tuple(posed.sources.numbers)
    has_bounds, counts = bool(options.bounds or options.floors), I32 if points < 2**31 else I64
    keeps_errors = covariance and posed.model is not None and not given.get("is_adapted")
    wanted = OutputSpec(
        type,
        counts,
        covariance,
        has_bounds,
        not (has_bounds and given.get("is_adapted")),
        final != type and "warm" not in given,
        keeps_errors,
    )
    form = Form(posed.problems, tuple([role for role, _ in posed.columns]), options, wanted)
    bins = grouping.bins if grouping else None
    draws = posed.draws
    if draws is None and options.loss in FIRST_UNDER and not options.search:
        draws = np.zeros((1, len(posed.names)))  # the given start, as a trial
    if (sampling := given.get("sampling")) is not None:
        fits = math.prod(intake.batch)
        places = given["places"] if "places" in given else np.arange(fits, dtype=I32).reshape(intake.batch)
        arrays["places"], sampling = intake.per_fit(places, "places"), sampling._replace(fits=sampling.fits or fits)
    if options.shared:  # the outer solver scales the errors, and needs each fit's cost in full
        settings |= {"known_noise": is_known, "absolute_sigma": True, "is_warm": True}
        settings["tol"] = min(settings["tol"], _checked_tol(None, tol, options.loss))
        if "warm" in given:
            arrays["warm"] = View.of(np.ascontiguousarray(given["warm"]))
    return Job(
        form, intake.batch, points, arrays, shared, draws, settings, bins, posed.host, posed.program, sampling
    ), posed


def _for_every_fit(intake: Intake, view: View) -> View:
    axes = intake.axes
    is_shared = view.queue is None and axes.length <= SMALL and 0 not in view.shape and not axes.is_per_fit(view)
    if len(axes.points) > 1 and is_shared:  # made dense, a grid lets the points fold into one axis
        view = View.of(np.ascontiguousarray(view[(0,) * len(axes.batch)].numpy()))
    return view.broadcast(intake.batch + axes.points)


def _checked_tol(tol: Any, default: float, loss: str) -> float:
    if tol is None:  # under a robust loss most of the cost may be outliers', which no step can lower
        return default * (1e-3 if loss in ROBUST else 1)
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
