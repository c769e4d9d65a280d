"""A model is compiled as the function that it is, or called on the host; and a right trace is not refused."""

import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, special

import manyfit as mf
from manyfit._trace import TraceError

T, TRUTH, START = np.linspace(0.1, 4, 40), (2, 1.3), (2.1, 1.25)
TABLE = interpolate.interp1d(T, np.sin(T))
REVERSED = pd.Series(T, index=range(39, -1, -1))


def catching(x, a, b):
    try:
        extra = TABLE(x)
    except Exception:
        extra = 0
    return a * x + b + extra


def on_arrays_or_numbers(x, a, b):
    try:
        return np.array([a * math.exp(-b * t) for t in x])
    except TypeError:
        return a * math.exp(-b * x)


def clipping_arrays(x, a, b):
    y = a * x - b
    if isinstance(y, np.ndarray):
        y[y < 0] = 0
    return y


def through_a_view(x, a, b):
    y = a * x + b
    y.ravel()[x > 3] = 0
    return y


def shift(z, x):
    z += 0.3j * x


def complex_in_place(x, a, b):
    z = a * x + 1j * b
    shift(z, x)
    return abs(z)


def zeros_for_a_selection(x, a, b):
    u = a * x - b
    u[u > 4] = np.zeros(np.shape(u[u > 4]))
    return u


def scaling_a_tuple(x, a, b):
    x = 1000 * x
    return a * x[0] + b * x[1]


def per_length(x, a, b):
    return a * x / len(x) + b


def catching_a_branch(x, a, b):
    try:
        if b > 1:
            a = 2 * a
    except TypeError:
        pass
    return a * x + b


MISLEADING = {
    "catches": (catching, T),
    "falls back": (on_arrays_or_numbers, T),
    "isinstance": (clipping_arrays, T),
    "isscalar": (lambda x, a, b: a * x**2 + (b * x if np.isscalar(b) else b), T),
    "conversion": (lambda x, a, b: a * np.asarray(x, dtype=int) + b, T),
    "truths": (lambda x, a, b: a * (np.array(x > 1, dtype=float) + np.array(x > 2, dtype=float)) + b, T),
    "view": (through_a_view, T),
    "in place": (complex_in_place, T),
    "size": (lambda x, a, b: a * x * (2 if x[x < 0].size > 0 else 1) + b, T),
    "shape": (zeros_for_a_selection, T),
    "branch cut": (lambda x, a, b: a * np.sqrt(1 - (x + 0j) ** 2).imag + b, T),
    "tuple": (scaling_a_tuple, (T, T**2)),
    "std": (lambda x, a, b: a * x / x.std() + b, REVERSED),
    "label": (lambda x, a, b: a * (x - x[0]) + b, REVERSED),
    "caught branch": (catching_a_branch, T),
    "frame": (lambda d, a, b: a * d.u / len(d) + b * d["v"], pd.DataFrame({"u": T, "v": T**2})),
}


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", MISLEADING)
def test_a_model_that_treats_stand_ins_otherwise_is_fitted_as_it_is(device, name, tmp_path):
    model, x = MISLEADING[name]
    y = np.asarray(model(np.array(x) if isinstance(x, tuple) else x, *np.float64(TRUTH)))
    for _ in range(2):
        fit = mf.curve_fit(model, x, y, START, device=device)
        assert_allclose(fit.params, TRUTH, rtol=1e-7)
    fit.save(tmp_path / "fit.safetensors")
    for each in (fit, mf.load(tmp_path / "fit.safetensors", function=model)):
        assert_allclose(each.predict(x), y, rtol=1e-7, atol=1e-9)


def saturating(x, a, b):
    y = a * x + b
    if y.__class__ is np.ndarray:
        y[y > 1000] = 1000
    return y


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (saturating, "def saturating"),
        (lambda x, a, b: a * x + b + np.random.default_rng().normal(size=len(x)), "normal"),
        (lambda x, a, b: a * x + b * np.cumsum((a * x)[a * x > 1])[-1], "np.cumsum"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_the_users_line(model, line):
    for wrapped in (model, mf.models.Model(model) + mf.models.gaussian):
        with pytest.raises(mf.SlowModelWarning, match="cannot be traced") as caught:
            mf.curve_fit(wrapped, T, T)
        assert wrapped is not model or line in str(caught.value).splitlines()[-1]


@pytest.mark.slow_on_pocl
def test_a_verdict_is_not_reused_for_other_bounds_switches_or_x(device):
    def model(x, a, b):
        return saturating(x, a, b) if is_saturating else a * x + b

    is_saturating = False
    mf.curve_fit(model, T, 2 * T + 1.3, START, device=device)
    is_saturating = True
    with pytest.raises(mf.SlowModelWarning):
        mf.curve_fit(model, T, 2 * T + 1.3, START, device=device)

    def mirrored(x, a, b):
        return a * x + (abs(b) if b.__class__ is np.float64 else b)

    assert_allclose(mf.curve_fit(mirrored, T, 2 * T + 1.3, START, bounds=(0, 9), device=device).params, TRUTH)
    with pytest.raises(mf.SlowModelWarning):
        mf.curve_fit(mirrored, T, 2 * T + 1.3, START, bounds=(-9, 9), device=device)

    sized = MISLEADING["size"][0]
    for x in (T - 1, T):
        assert_allclose(mf.curve_fit(sized, x, sized(x, *TRUTH), START, device=device).params, TRUTH)


@pytest.mark.slow_on_pocl
def test_a_model_that_catches_our_errors_stands_only_on_the_x_that_it_was_compared_on(device):
    rows = np.array([T, T / 2])
    far = interpolate.interp1d([1e6, 2e6], [1e6, 0])  # which raises for any made-up x

    def model(x, a, b):
        try:
            return a * x + b + far(x)
        except Exception:
            return a * x + b

    for _ in range(3):
        assert_allclose(mf.curve_fit(model, rows, 2 * rows + 1.3, START, device=device).params, [TRUTH] * 2)
    y = model(rows + 1e6, *TRUTH)
    assert_allclose(mf.curve_fit(model, rows + 1e6, y, START, fixed={"b": 1.3}, device=device).params, [TRUTH] * 2)
    assert mf.curve_fit(model, rows, 2 * rows + 1.3, START, device=device).compiled


def test_a_model_that_runs_only_on_stand_ins_gives_its_own_error():
    def model(x, a, b):
        if a.__class__ is np.float64:
            raise RuntimeError
        return on_arrays_or_numbers(x, a, b)

    with pytest.raises(RuntimeError):
        mf.curve_fit(model, np.array([T, T / 2]), np.array([T, T]), START)


def test_a_guess_is_checked_on_the_points_that_are_present():
    seen = []

    def guess(x, y):
        seen.append(y)
        return y.sum() / len(y), y.min()

    y = np.where(T < 1, np.nan, 2 * T + 1.3)
    assert_allclose(mf.curve_fit(mf.models.Model(lambda x, a, b: a * x + b, guess), T, y).params, TRUTH)
    real = [each for each in seen if isinstance(each, np.ndarray)]
    assert real
    assert np.isfinite(np.concatenate(real)).all()

    typed = mf.models.Model(lambda x, a, b: a * x + b, lambda x, y: (y.max() if type(y) is np.ndarray else 0, y.min()))
    for model in (typed, mf.models.gaussian + typed):
        with pytest.raises(mf.SlowModelWarning, match="its trace gives 0"):
            mf.curve_fit(model, T, y)


def test_an_activation_is_checked():
    with pytest.raises(TraceError, match="its argument"):
        mf.Population([2, 2, 1], activation=lambda z: np.tanh(z) if z.__class__ is np.ndarray else z)


def changing_x(x, a, b):
    x -= 1
    return a * x + b


def in_float32(x, a, b):
    y = np.zeros_like(x, dtype=np.float32)
    y += a * np.exp(x)
    return y - a * np.exp(x) + b


def with_a_domain(x, a, b):
    return math.log(a) * x + math.sqrt(b)


def on_numbers_or_arrays(x, a, b):
    try:
        return a * math.exp(-b * x)
    except TypeError:
        return a * np.exp(-b * x)


def guarded(x, a, b):
    y = a * x
    if y[y > b].size:
        y[y > b] = b
    return y


def traced_only(model, x, y=T, **options):
    """No kernel is compiled, since `starts` is refused after the model is traced."""
    with pytest.raises(ValueError, match="starts is 0"):
        mf.curve_fit(model, x, y, START, starts=0, **options)


@pytest.mark.parametrize(
    "model",
    [
        changing_x,
        in_float32,
        with_a_domain,
        on_numbers_or_arrays,
        guarded,
        lambda x, a, b: a * math.exp(-b * x),
        lambda x, a, b: max(a * x, b),
        lambda x, a, b: a * np.sin(b**5 * x),
        lambda x, a, b: (x * a + 1e9) ** 3 - (x * a + 1e9) * (x * a + 1e9) ** 2 + b,
        lambda x, a, b: a * np.floor(np.log10(10**x)) + np.sin(b * x**7) + (10 * x) // 0.1 + (x**3 == x * x * x),
        lambda x, a, b: np.logaddexp(np.exp(a * x), np.exp(b * x)) + special.i0(a * x),
        lambda x, a, b: abs(1 / (1 + 1j * np.exp(a * x * b))) + np.tanh(a * x * (1 + 1j) / b).real,
        lambda x, a, b: special.voigt_profile(x - 2, a, b),
        lambda x, a, b: np.float32(a) * x.astype(np.float32) + np.sqrt(b - x),
        lambda x, a, b: a * (x - x.mean()) / x.max() + b * x[1] / len(x),
    ],
)
def test_a_right_model_is_not_refused_and_leaves_no_mark(model):
    rows = np.outer([1, 2, 3], np.where(np.arange(40) == 7, np.nan, T))
    for x, y in ((T, T), (np.arange(40), T), (rows.astype(np.float32), rows)):
        before = x.copy()
        with warnings.catch_warnings(record=True, action="always") as caught:
            traced_only(model, x, y)
        assert not caught
        assert_allclose(x, before, rtol=0)


def test_probes_stay_inside_the_bounds_and_short_for_a_long_x():
    calls = []

    def model(x, a, b):
        if x.__class__ is np.ndarray:
            calls.append((len(x), a, b))
        return a * x / len(x) + b

    x = np.broadcast_to(1.0, 10**8)
    traced_only(model, x, x, bounds={"a": (2, None), "b": (1, 1.5)})
    lengths, a, b = np.transpose(calls)
    assert len(set(a)) > 5
    assert (lengths.max() < 10**4, a.min() >= 2, b.min() >= 1, b.max() <= 1.5) == (True,) * 4
    calls.clear()
    traced_only(model, x, x, bounds={"a": (2, None), "b": (1, 1.5)})
    assert not calls


def test_predict_follows_the_length_of_x_or_refuses(device):
    scale, few = 1.0, T[:4]
    fit = mf.curve_fit(lambda x, a, b: scale * per_length(x, a, b), T, per_length(T, *TRUTH), START, device=device)
    assert_allclose(fit.predict(few), per_length(few, *TRUTH))
    assert_allclose(fit.residuals(few, per_length(few, *TRUTH)), 0, atol=1e-9)
    copy, scale = pickle.loads(pickle.dumps(fit)), 2.0
    for each in (copy, fit):
        assert_allclose(each.predict(T + 1), per_length(T + 1, *TRUTH))
        with pytest.raises(ValueError, match="depends on the shape"):
            each.predict(few)


def test_rows_of_a_stack_are_predicted_at_another_length(device):
    def model(x, a, b):
        return a * x[0, :] + b * x[1]

    x = np.array([T, T**2])
    fit = mf.curve_fit(model, x, model(x, *TRUTH), START, device=device)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.predict(x[:, :4]), model(x[:, :4], *TRUTH))


def test_an_x_on_a_device_is_checked_with_made_up_values(device):
    x = mf.to_device(np.outer([1, 2], T), device)
    traced_only(clipping_arrays, x, x)
    with pytest.raises(mf.SlowModelWarning, match="its trace gives"):
        mf.curve_fit(saturating, x, x, START)


@pytest.mark.slow_on_pocl
def test_scipys_voigt_profile_goes_on_to_negative_widths(device):
    def model(x, a, b):
        return special.voigt_profile(x - 2, a, b)

    fit = mf.curve_fit(model, T, model(T, 0.7, -0.05), (0.5, 0.2), device=device)
    assert_allclose(fit.params, (0.7, -0.05), rtol=1e-7)


@pytest.mark.slow_on_pocl
def test_a_flattened_grid_is_predicted_by_its_own_shape(device, tmp_path):
    def model(xy, a, b):
        return (a * xy[0] / len(xy[0]) + b * xy[1] ** 2).ravel()

    grid, other = (tuple(np.meshgrid(T[:columns], T[:rows])) for rows, columns in ((5, 6), (4, 3)))
    fit = mf.curve_fit(model, grid, np.tile(model(grid, *TRUTH), (2, 1)), START, device=device)
    fit.save(tmp_path / "fit.safetensors")
    for each in (fit, mf.load(tmp_path / "fit.safetensors", function=model)):
        for xy in (grid, other):
            assert_allclose(each.predict(xy), [model(xy, *TRUTH)] * 2)


@pytest.mark.parametrize("part", [np.ptp, np.std, np.gradient, np.cumsum, np.flip])
def test_after_a_shared_x_each_fit_is_predicted_at_its_own(part):
    def model(x, a, b):
        return a * np.exp(-b * x / (1 + part(x)))

    fit, x = mf.curve_fit(model, T, np.tile(model(T, *TRUTH), (3, 1)), START, device="cpu"), T * [[1], [2], [4]]
    assert_allclose(fit.predict(x), [model(row, *TRUTH) for row in x], 1e-7)


def test_a_number_as_x_is_predicted_too():
    y = 2 * np.exp(-2.6 * T)
    for data in (y, np.array([y, y])):
        fit = mf.curve_fit(lambda d, a, b: a * np.exp(-b * T * d), 2.0, data, START, device="cpu")
        assert_allclose(fit.predict(2.0), data, 1e-7)
