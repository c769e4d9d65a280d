"""`curve_fit`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from ..._backends import Device
from ..results.result import FitResult
from .call import fit

_ONLY_SCIPYS = frozenset(
    "f xdata ydata check_finite method jac full_output nan_policy ftol xtol gtol epsfcn factor diag col_deriv x_scale "
    "diff_step tr_solver tr_options jac_sparsity max_nfev verbose callback workers".split()
)
_Arguments = ParamSpec("_Arguments")


def _naming_the_adapter(function: Callable[_Arguments, FitResult]) -> Callable[_Arguments, FitResult]:
    @functools.wraps(function)
    def checked(*args: _Arguments.args, **options: _Arguments.kwargs) -> FitResult:
        if not _ONLY_SCIPYS.isdisjoint(options):
            raise TypeError(
                f"{min(_ONLY_SCIPYS.intersection(options))!r} is a keyword of SciPy's that manyfit.curve_fit does "
                "not take. Leave it out, or use the adapter: from manyfit.scipy import curve_fit."
            )
        return function(*args, **options)

    return checked


@_naming_the_adapter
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
    tied: Any = None,
    shared: Any = None,
    prior: Any = None,
    noise_covariance: Any = None,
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
            `manyfit.models`. A function that cannot be compiled is called on the host, with a `SlowModelWarning`.
        x: An array that broadcasts to `y` (a 1-D one lies along `axis`), or a tuple or mapping of several.
        y: The data, real or complex. A point whose `x`, `y` or `sigma` is NaN or masked is left out of its fit.
        p0: The start: shape `(P,)` or `(*batch, P)`, or a mapping from name to a number or a batch-shaped array.
            What is not given comes from the model's own guess or its defaults, or is one.
        sigma: Standard deviations, broadcast like `x`.
        absolute_sigma: Take `sigma` as it is, instead of scaling the errors by the scatter of the residuals.
        bounds: `(lower, upper)`, each a number or shaped like `p0`; or a mapping from name to such a pair.
        fixed: A mapping from name to a number or a batch-shaped array, for parameters that are not fitted.
        tied: A mapping from name to a formula of other parameters, such as `{"sigma2": "sigma1"}`.
        shared: The names of parameters that have one value for all fits.
        prior: A mapping from name to a Gaussian's `(mean, sd)`, each a number or batch-shaped. The noise must be known.
        noise_covariance: In place of `sigma`, one `(n, n)` matrix for all fits, if their noise is correlated.
        loss, f_scale: SciPy's `"huber"`, `"soft_l1"`, `"cauchy"` and `"arctan"`, with outliers from `f_scale` on;
            `"tukey"`, which ignores them; `"poisson"`, maximum likelihood for counts, where `sigma` is the
            read noise; or `"rician"`, the same for magnitudes, where `sigma` is the noise of each channel.
        axis: The axis or axes of `y` that hold one fit's points. The others are the batch.
        groups: One label per point of a 1-D `y`, or a tuple or DataFrame of several keys: one fit per label.
        where: Batch-shaped; fits where it is false are skipped.
        starts, seed: Try this many starts per fit, the given one first, and keep the best.
        covariance: Whether to return `stderr` and `covariance`.
        tol: A fit has converged when its cost can fall by less than this fraction. The default is 1e-15 in float64
            and 1e-7 in float32, 1e-10 for a model that is called, and a thousandth of that under a robust loss.
        max_iter: Steps per fit, 2,000 by default. `maxfev` is SciPy's name for it.
        dtype: The precision. The default is float32 if the data's common type is float32 or float16, else float64.
        device: A name from `manyfit.devices()`. The default is where the data lie or, for host data, the fastest.
        progress: Whether to show a bar. The default shows one on a terminal after two seconds.

    Returns:
        A `FitResult`. A fit that fails gets a `status` and leaves the others alone; the call then warns once with
            `FitWarning`.
    """
    return fit(locals())


DEFAULTS = {name: each.default for name, each in inspect.signature(curve_fit).parameters.items()}
