"""Models that cannot be compiled, and so are called on the host, beside a loop over SciPy's `curve_fit`."""

import array
import warnings

import numpy as np

import manyfit as mf

from .fits import decay
from .harness import Row, case, in_turn, optional

_MOST = 1.5  # times as long as the loop
_RESPONSE = np.exp(-0.5 * np.linspace(-3, 3, 21) ** 2) / 8.35


def _foreign(model):
    """As if it were a compiled library's, which takes nothing but real numbers."""

    def called(x, *parameters):
        return model(x, *array.array("d", parameters))

    return called


def lifetimes(t, a, fast, b, slow, c):
    return np.convolve(a * np.exp(-t / fast) + b * np.exp(-t / slow), _RESPONSE)[: len(t)] + c


def washout(t, gain, rate, c):
    levels = np.zeros(len(t))
    for i in range(1, len(t)):
        step = t[i] - t[i - 1]
        levels[i] = levels[i - 1] * np.exp(-rate * step) + gain * step * np.exp(-t[i])
    return levels + c


def saturating(t, start, most, half):
    from scipy.integrate import odeint

    return odeint(lambda s, _: -most * s / (half + s), start, t)[:, 0]


_MODELS = {
    "pointwise": (decay, "a decay of 40 points", np.linspace(0, 4, 40), (100, 1.2, 10), 500),
    "convolution": (lifetimes, "two lifetimes, convolved, 256 points", np.linspace(0, 12, 256), (8, 0.4, 4, 3, 1), 300),
    "loop": (washout, "a recurrence in Python, 100 points", np.linspace(0, 8, 100), (5, 0.4, 1), 200),
    "ode": (saturating, "odeint, 30 points", np.linspace(0, 10, 30), (10, 2, 3), 200),
}


def _row(name, work, model, x, y, p0):
    from scipy.optimize import curve_fit

    def loop():
        return [curve_fit(model, x, row, p0)[0] for row in np.atleast_2d(y)]

    fit = mf.curve_fit(model, x, y, p0)
    assert fit.success.all() and not fit.compiled  # noqa: PT018
    assert (abs(fit.params - loop()) < 0.01 * fit.stderr).all()
    ours, theirs = in_turn(lambda: mf.curve_fit(model, x, y, p0), loop)
    floor = (f"{_MOST}× SciPy's time", ours <= _MOST * theirs) if y.ndim > 1 else ()  # one fit shows a call's own cost
    return Row(name, work, ours, {"SciPy": theirs}, fit.status.size, "fits", None, *floor)


@case("fits-called")
def called(device):
    if device != "cpu" or not optional("scipy"):
        return
    for kind, (model, work, x, truth, count) in _MODELS.items():
        exact, p0 = model(x, *truth), truth * np.resize([1.3, 0.8, 0.7, 1.2], len(truth))
        y = np.random.default_rng(0).normal(exact, 0.01 * np.ptp(exact), (count, len(x)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mf.SlowModelWarning)
            many = _row(f"called-{kind}", f"{count} fits of {work}", _foreign(model), x, y, p0)
            one = _row(f"called-{kind}-one", "one of those", _foreign(model), x, y[0], p0)
        yield from (many, one)
