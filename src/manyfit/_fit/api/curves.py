"""`curve_fit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._arrays import Call
from ..._arrays.kinds import is_from
from ..._backends import Device
from ..arguments.axes import axes_of
from ..arguments.binding import bind
from ..arguments.cautions import has_negative_counts, warn_of_columns, warn_of_negative_counts
from ..arguments.guess import traced_guess
from ..arguments.parameters import (
    checked_loss,
    draws_for,
    gather_options,
    plain_row,
    unstarted,
    with_floors,
    with_middle,
)
from ..arguments.prepare import Request, real_parts
from ..arguments.probes import Given
from ..arguments.signature import FormulaFunction, describe
from ..kernels.spec import PREPARED
from ..maths.models.model import Model
from ..maths.orthogonal import forms_of
from ..results.prediction import TracedModel, pixel_grid
from ..results.result import FitResult
from .call import Repeat


def curve_fit(
    model: Callable[..., Any] | str,
    x: Any,
    y: Any,
    p0: Any = None,
    *,
    sigma: Any = None,
    absolute_sigma: bool = False,
    bounds: Any = None,
    fixed: Any = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    axis: int | tuple[int, ...] = -1,
    groups: Any = None,
    where: Any = None,
    starts: int = 1,
    seed: int = 0,
    covariance: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    maxfev: int | None = None,
    dtype: Any = None,
    device: str | Device | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Fit a model to every curve in `y` by nonlinear least squares.

    >>> fit = curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y, p0=(1, 0.1))    # y: (512, 512, 40)
    >>> fit["k"], fit.stderr, fit.success

    Args:
        model: `f(x, *params)` as written for SciPy, a formula such as `"a*exp(-k*x) + c"`, or one of
            `manyfit.models`.
        x: An array that broadcasts to `y` (a 1-D one lies along `axis`), or a tuple or mapping of several.
        y: The data, real or complex. A point whose `x`, `y` or `sigma` is NaN or masked is left out of its fit.
        p0: The start: shape `(P,)` or `(*batch, P)`, or a mapping from name to a number or a batch-shaped array.
            What is not given comes from the model's own guess or its defaults, or is one.
        sigma: Standard deviations, broadcast like `x`.
        absolute_sigma: Take `sigma` as it is, instead of scaling the errors by the scatter of the residuals.
        bounds: `(lower, upper)`, each a number or shaped like `p0`; or a mapping from name to such a pair.
        fixed: A mapping from name to a number or a batch-shaped array, for parameters that are not fitted.
        loss, f_scale: SciPy's `"huber"`, `"soft_l1"`, `"cauchy"` and `"arctan"`, with outliers from `f_scale` on; or
            `"poisson"`, maximum likelihood for counts, where `sigma` is the read noise.
        axis: The axis or axes of `y` that hold one fit's points. The others are the batch.
        groups: One label per point of a 1-D `y`, or a tuple or DataFrame of several keys: one fit per label.
        where: Batch-shaped; fits where it is false are skipped.
        starts, seed: Try this many starts per fit, the given one first, and keep the best.
        covariance: Whether to return `stderr` and `covariance`.
        tol: A fit has converged when its cost can fall by less than this fraction. The default is 1e-15 in float64
            and 1e-7 in float32, and a thousandth of that under a robust loss.
        max_iter: Steps per fit, 2,000 by default. `maxfev` is SciPy's name for it.
        dtype: The precision. The default is float32 if the data's common type is float32 or float16, else float64.
        device: A name from `manyfit.devices()`. The default is where the data lie or, for host data, the fastest.
        progress: Whether to show a bar. The default shows one on a terminal after two seconds.

    A fit that fails gets a `status` and leaves the others alone; the call then warns once with `FitWarning`.
    """
    arguments = dict(locals())
    repeat = Repeat(curve_fit, arguments, y)
    if is_doubtful := loss == "poisson" and has_negative_counts(y, sigma):
        repeat.key = None
    if (result := repeat.replayed()) is not None:
        return result
    if is_from(y, "dask.array", "Array"):
        from .dask.batch import fit_lazily

        return fit_lazily(curve_fit, arguments)
    call, f_scale = Call(y, device), checked_loss(loss, f_scale)
    data = call.take(y, "y")
    dimensions = model._dimensions if isinstance(model, Model) else 0
    if dimensions == 2 and x is None and axis == -1:
        axis = (-2, -1)
    request = Request(call, axes_of("y", data.view.shape, axis), groups, repeat.key is not None)
    request.is_complex = data.view.dtype.kind == "c"
    if request.is_complex and loss == "poisson":
        raise ValueError('y is complex, but loss="poisson" is for counts.')
    for part in real_parts(data) if request.is_complex else [data]:
        request.columns += request.arrange(part, "y", "y")
    request.data_types.append(data.view.dtype)
    grid = request.geometry.points if dimensions and x is None else None
    if grid is not None and (len(grid) != dimensions or groups is not None):
        raise ValueError(
            f"x is None, which numbers the points along {dimensions} of y's axes. Pass x, or such an axis=."
        )

    p0 = plain_row(p0, request.index)
    described = describe(model._function if isinstance(model, Model) else model, x, p0)
    binding = bind(request, described, x if grid is None else pixel_grid(grid), Given(model, p0, fixed, bounds))
    if grid is not None:
        del request.data_types[1:]  # the grid has no say in the precision
    request.add_sigma(sigma, loss)
    names, guess = described.names, model._guess_under(loss) if isinstance(model, Model) else None
    options = gather_options(request, names, p0, PREPARED if guess else described.defaults, fixed, bounds, loss)
    if guess is not None and any(table == PREPARED for table, _ in options.start):
        options = options._replace(guess=traced_guess(request, model, guess, binding, len(names)))
    if isinstance(model, Model):
        options = with_floors(
            request, options._replace(widths=model._widths, peaks=model._peaks), _floored(model, loss)
        )
    draws = draws_for(starts, seed, len(names))
    draws = with_middle(request, options, unstarted(names, described.defaults, p0, options), draws)
    forms = forms_of(binding.expression, len(names), options.fixed, request.bounded(options))
    warn_of_columns(request, axis)
    if is_doubtful:
        warn_of_negative_counts(request, data, where)
    arrays = request.solve(forms, options, draws, f_scale, arguments)
    source = {"x": binding.form, **_saved_form(model, described.function)}
    axes = request.geometry.axes if groups is None else (1,)
    curve = TracedModel.of(binding, described.function, axes, request.is_complex, grid, source)
    result = FitResult(names, arrays, call.device.name, request.index, curve)
    repeat.remember(request, result)
    return result


def _floored(model: Model, loss: str) -> tuple[int, ...]:
    """What has its natural limit at zero: a Voigt's widths, and a level background of counts."""
    is_level = all(part._offset != "c0" or len(part.names) == 1 for part in model._parts)
    has_background = loss == "poisson" and model._offset is not None and is_level
    return (*model._may_vanish, model.names.index(str(model._offset))) if has_background else model._may_vanish


def _saved_form(model: Any, function: Any) -> dict[str, Any]:
    if isinstance(function, FormulaFunction):
        return {"formula": function.text, "predictors": function.columns}
    return {"model": model._recipe} if isinstance(model, Model) and model._recipe else {}
