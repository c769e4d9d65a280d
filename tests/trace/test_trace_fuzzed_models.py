"""Random models in NumPy's ordinary habits: each is called on the host, or its trace is the function."""

import random

import numpy as np
import pytest
from scipy import interpolate

import manyfit as mf
from manyfit._arrays import Call
from manyfit._expr.in_numpy import evaluate_in_numpy
from manyfit._fit.arguments import probes
from manyfit._fit.arguments.axes import axes_of
from manyfit._fit.arguments.binding import bind
from manyfit._fit.arguments.intake import Intake
from manyfit._fit.arguments.predictors import summary
from manyfit._fit.arguments.signature import describe
from manyfit._trace import TraceError

X, START = np.linspace(0.1, 4, 40), [2.0, 1.3]
HELPERS = """
def double(v):
    v *= 2

def turn(z, by):
    z += 0.3j * by

def clipped(v):
    if isinstance(v, np.ndarray):
        v[v < 1] = 1
    return v

class Detector:
    def read(self, v):
        return np.minimum(v, 5) if isinstance(v, np.ndarray) else v

detector = Detector()
"""
# {u} and {v} are arrays, {w} is one or x, {p} is a parameter, {c} a number and {m} a mask.
HABITS = {
    "arithmetic": ["{u} = {v} * {p} + {c}", "{u} = np.sin({w}) + {v}", "{u} = np.exp(-{w}**2 / 9) * {p}"],
    "views": [
        "{u}.ravel()[{m}] = {c}",
        "t = {u}.reshape(-1); t *= {p}",
        "t = {u}.flatten(); t += 1",
        "t = {u}[:]; t -= {w}",
        "t = np.asarray({u}); t *= {c}",
        "t = np.array({u}); t *= {c}",
        "t = {u}.astype(float, copy=False); t += {p}",
        "t = np.real({u}); t += {c}",
        "t = {u}[5:]; t *= 2",
        "{u} = {v}",
    ],
    "in place": ["{u} += {w}", "{u} *= {p}", "{u}[:] = {w}", "np.add({u}, {c}, out={u})", "q = {p}; q += 1; {u} += q"],
    "conversions": [
        "{u} = {u} + np.asarray({w}, dtype=int)",
        "{u} = {u} * (np.array({m}, dtype=float) + np.array(x > 2, dtype=float))",
        "{u} = {u} + ({m}).astype(int) + ({m})",
        "t = np.zeros_like(x, dtype=int); t[:] = {w}; {u} = {u} + t",
        "t = np.zeros_like(x, dtype=bool); t[{m}] = 2; {u} = {u} + t",
        "{u} = {u} * float({p})",
        "{u} = {u} + (np.where({m}, x > 1, x > 2) + (x > 3))",
    ],
    "masks": [
        "{u}[{m}] = {p}",
        "m = {m}; {u}[m] = {w}[m] * {p}",
        "{u} = np.where({m}, {v}, {p})",
        "{u} = {u} * (2 if x[x < {c} - 1].size > 0 else 1)",
        "{u} = {u} + ({p} if {v}[{v} < 0].size else 0)",
        "m = {m}; {u}[m] = np.zeros(np.shape({u}[m]))",
    ],
    "type tests": [
        "{u} = {u} + ({p} * x if np.isscalar({p}) else {p})",
        "{u} = {u} * (2 if type({v}) is np.ndarray else 3)",
        "{u} = {u} + (x if hasattr({p}, '__len__') else 1)",
        "{u} = {u} + ({c} if {p}.__class__ is np.float64 else 0)",
    ],
    "helpers": ["double({u})", "{u} = clipped({v})", "{u} = detector.read({v})"],
    "complex values": [
        "z = {v} + 1j * {p}; turn(z, {w}); {u} = abs(z)",
        "z = {u} + 1j * x; {u} *= 2; {v} = z.real + z.imag",
        "{u} = {u} + np.sqrt({c} - ({w} + 0j)**2).imag",
        "{u} = {u} + np.angle(-1 * ({w} + 0j))",
        "{u} = {u} + np.log({c} / (0j - x)).imag",
    ],
    "try": [
        "try: {u} = {u} + table(x)\n    except Exception: pass",
        "try: {u} = {u} * (2 if {p} > 1 else 1)\n    except TypeError: pass",
        "try: {u} = {u} + len({p})\n    except TypeError: {u} = {u} + {p}",
    ],
}


def random_model(seed):
    pick, lines = random.Random(seed).choice, ["u = a * x - b", "v = b * np.cos(x) + a"]
    for _ in range(pick([1, 2, 3, 4])):
        u, v = pick(["uv", "vu"])
        mask = f"{pick('xuv')} {pick('<>')} {pick(['1.1', '3.05', 'a', 'b'])}"
        names = {"u": u, "v": v, "w": pick("xuv"), "p": pick("ab"), "c": pick([0.5, 1.7, 3]), "m": mask}
        lines.append(pick(HABITS[pick(list(HABITS))]).format(**names))
    source = "def model(x, a, b):\n    " + "\n    ".join([*lines, "return u + 0.5 * v"])
    space = {"__name__": "generated", "np": np, "table": interpolate.interp1d(X, np.sin(X))}
    exec(HELPERS + source, space)
    return space["model"], source


def verdict(seed):
    """The trace is evaluated in NumPy, at other parameters than it was checked with."""
    model, source = random_model(seed)
    intake = Intake.of(Call(X, "cpu"), axes_of("y", X.shape, -1), None)
    given = {"model": model, "p0": START, "fixed": None, "bounds": None}
    try:
        binding, *_ = bind(intake, describe(model, X, START), X, given)
    except TraceError:
        return "refused", source
    reads = [summary(X, which, (0,)) for _, which in binding.reads]
    for row in np.random.default_rng(seed).uniform(-4, 4, (8, 2)):
        got = evaluate_in_numpy(binding.expression, [*row, *reads], binding.numbers, binding.arrays)
        if not np.allclose(got, model(X.copy(), *row), rtol=1e-6, atol=1e-6):
            return "wrong", source
    return "right", source


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_random_model_is_refused_or_agrees_with_its_function(count):
    verdicts = [verdict(seed) for seed in range(count)]
    assert [source for word, source in verdicts if word == "wrong"] == []
    assert sum(word == "right" for word, _ in verdicts) > count / 2


@pytest.mark.filterwarnings("ignore::manyfit.SlowModelWarning", "ignore::manyfit.FitWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 400), marks=pytest.mark.slow)])
def test_a_random_model_is_fitted_as_it_is(seeds):
    for seed in seeds:
        model, source = random_model(seed)
        y = model(X.copy(), *np.float64([2.02, 1.31]))
        fit = mf.curve_fit(model, X, y, [2.021, 1.311], device="cpu")
        np.testing.assert_allclose(model(X.copy(), *fit.params), y, 1e-6, 1e-6, err_msg=source)


def test_without_the_check_some_are_wrong(monkeypatch):
    monkeypatch.setattr(probes, "compare", lambda *args: None)
    monkeypatch.setattr(probes, "_passed", {})
    assert sum(verdict(seed)[0] == "wrong" for seed in range(100)) >= 5
