"""Random models that mix their points: each is called on the host, or its kernel is the function."""

import linecache
import random
import warnings

import numpy as np
import pytest
from scipy import integrate, interpolate, ndimage, optimize, signal

import manyfit as mf
from manyfit._fit.arguments.whole import checking, posing

START = np.array([0.9, 0.6])
# {u} and {v} are curves, {w} is one or x, {p} is a parameter, {c} a number, {k} a small count and {m} a mode.
HABITS = {
    "moves": [
        "{u} = np.roll({v}, {k}) + {w}[::-1]",
        "{u}[{k}:] += {w}[:-{k}]",
        "{u} = np.concatenate([{v}[{k}:], {w}[:{k}] * {p}])",
        "{u} = np.diff({w}, prepend={p}) + {v}[{k}]",
        "{u} = np.pad({v}, {k}, {m})[2 * {k}:]",
        "t = {u}[::{k}]; t *= {p}",
        "t = {u}[:16].reshape(4, 4).T; t[1] = t[{k}] * {c}",
        "{u} = {v}[np.clip(np.arange(n) - int({k} * {p}), 0, n - 1)]",
        "{u}[{w} > 1.03] = {v}.mean()",
    ],
    "sums": [
        "{u} = {v} / (1 + np.abs({w}).max())",
        "{u} = {u} - np.trapezoid({v}, x) / 9",
        "{u} = np.cumsum({v} * {w}) / n",
        "{u} = integrate.cumulative_trapezoid({v}[::-1], x, initial=0)",
        "{u} = np.sin(np.outer(x, x)) @ {v} / n",
        "{u} = np.cos({w}[:, None] - {v}).mean(axis={k} % 2)",
    ],
    "convolutions": [
        "{u} = np.convolve({v}, {w})[{k}:n + {k}] / n",
        "{u} = np.convolve({w}, np.exp(-{p} ** 2 * x) - {c})[:n] / n",
        "{u} = signal.fftconvolve({v}, np.exp(-x[:3 * {k}] * {p} ** 2), 'same')",
        "{u} = np.fft.irfft(np.fft.rfft({v}) * np.fft.rfft(np.exp(-x / (1 + {p} ** 2))), n) / n",
        "{u} = ndimage.gaussian_filter1d({v}, 0.5 + {p} ** 2, truncate=9)",
        "{u} = signal.lfilter([1, {p}], [2, -np.sin({p})], {v})",
    ],
    "tables": [
        "{u} = np.interp(x - {p}, x, {v})",
        "{u} = interpolate.CubicSpline(x, {v})(2 + np.sin({w}))",
        "{u} = ndimage.map_coordinates(np.sin(x), [{k} * {w} + 7.1], mode='mirror')",
    ],
    "loops": [
        "for i in range({k}, n): {u}[i] = np.sin({u}[i - {k}]) * {p} + {w}[i]",
        "for i in range(n - 2, -1, -1): {u}[i] += 0.5 * {v}[i + 1]",
        "for i in range(n):\n        for j in range(i): {u}[i] += {w}[j] * {v}[i - j] / n**2",
        "for i in range(1, n): {u}[i // 2] -= {v}[i] / 9",
        "s = {p}\n    for i, z in enumerate({w}):\n        s = np.cos(s + z)"
        "\n        if s > 0.8: continue\n        {u}[i] = s",
        "t = [{p}]\n    for z, y in zip({w}[1:], {v}): t.append(t[-1] / 2 + z * np.sin(y))\n    {u} = np.array(t)",
        "for _ in range(20): {u}, {v} = {v}, ({u} + np.roll({v}, 1)) / 2",
        "t = {u}\n    for i in range(1, n): t[i] = {u}[i - 1] / 2 + {w}[i]",
        "s, i = 0, 0\n    while s < 2 and i < n:\n        s += abs({w}[i])\n        i += 1\n    {u} = {u} + s",
        "{u} = np.array([{v}[:i + 1].mean() if i % {k} else {p} for i in range(n)])",
    ],
    "equations": [
        "{u} = {u} + integrate.odeint(lambda y, t: np.sin({v}[{k}]) - {p} ** 2 * y, 1, x, rtol=1e-11, atol=1e-12).T[0]",
        "{u} = optimize.newton(lambda z: z + 0.4 * np.sin(z * np.cos({p})) - {w}, {w}, tol=1e-13)",
    ],
    "two names": [
        "t = np.cos(x); s = t[::2]; t[4] = {p}; {u} = {u} + s[2]",
        "t = np.cos(x); fill(t, {p}); {u} = {u} + t",
    ],
}


def random_model(seed):
    pick, lines = (
        random.Random(seed).choice,
        ["n = len(x)", "u = np.sin(a * x) - b", "v = np.cumsum(b * np.cos(x)) / n + a"],
    )
    for _ in range(pick([1, 2, 3, 4])):
        u, v = pick(["uv", "vu"])
        names = {"u": u, "v": v, "w": pick("xuv"), "p": pick("ab"), "c": pick([0.5, 1.7]), "k": pick([1, 2, 3])}
        lines.append(pick(HABITS[pick(list(HABITS))]).format(**names, m=repr(pick(["edge", "reflect", "wrap"]))))
    source = "def fill(t, p):\n    t[3] = p\n\ndef model(x, a, b):\n    " + "\n    ".join(
        [*lines, "return u + 0.5 * v\n"]
    )
    file = f"<model {seed}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    space = {"__name__": "generated", "np": np, "integrate": integrate, "interpolate": interpolate}
    exec(compile(source, file, "exec"), space := space | {"ndimage": ndimage, "optimize": optimize, "signal": signal})
    return space["model"], source


def verdict(seed):
    """The kernel is evaluated at other parameters than it was checked with."""
    (model, source), x = random_model(seed), np.linspace(0.1, 4, 17 + seed % 30)
    rows = np.random.default_rng(seed).uniform(-2, 2, (8, 2))
    with warnings.catch_warnings(action="ignore"):
        fit = mf.curve_fit(model, x, np.zeros((8, len(x))), START, where=np.ones(8) > 0, max_iter=0, device="cpu")
    if not fit.compiled:
        return "called", source
    fit.params = rows
    for row, got in zip(rows, fit.predict(x), strict=True):
        expected = model(x.copy(), *row)
        if not np.allclose(got, expected, rtol=0, atol=1e-7 * abs(expected).max()):
            return "wrong", source
    return "right", source


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 400), marks=pytest.mark.slow)])
def test_a_random_model_is_called_or_agrees_with_its_function(seeds):
    verdicts = list(map(verdict, seeds))
    assert [source for word, source in verdicts if word == "wrong"] == []
    assert sum(word == "right" for word, _ in verdicts) >= len(seeds) / 2


@pytest.mark.slow
def test_without_the_check_some_are_wrong(monkeypatch):
    monkeypatch.setattr(checking.Comparison, "passed", lambda self, problem, **_: problem)
    monkeypatch.setattr(posing, "_passed", {})
    assert any(verdict(seed)[0] == "wrong" for seed in range(40))
