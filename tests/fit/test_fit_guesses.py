"""Sums of ready-made models find their peaks: in any order, on any ground, and however the points come."""

import functools
import operator
import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.optimize
from checkers import h100, nvrtc_compiles, oclgrind_report
from nist import read_strd
from numpy.testing import assert_allclose

import manyfit as mf
from manyfit._backends import cpu_device
from manyfit._fit.plan import Plan
from manyfit.models import Model, damped_sine, exponential, gaussian, lorentzian, polynomial, voigt

pytestmark = pytest.mark.filterwarnings("ignore::manyfit.FitWarning")

X, LINE, CUBIC, FITS = np.linspace(0, 10, 200), polynomial(1), polynomial(3), 100
WAVE = Model(lambda x, a, k: a * np.sin(k * x), lambda x, y: (1.0, 0.5))
PROPORTION = Model(lambda x, slope: slope * x)
GROUND = {
    LINE: [(-2, 2)],
    CUBIC: [(-1, 1), (-0.2, 0.2), (-0.02, 0.02)],
    exponential: [(2, 15), (0.15, 1.5)],
    damped_sine: [(1, 3), (0.05, 0.3), (0.4, 1), (-3, 3)],
    WAVE: [(1, 3), (0.4, 0.6)],
    PROPORTION: [(-2, 2)],
}
THREE = gaussian + gaussian + gaussian
TRUTH = np.array([6, 5, 0.3, 4, 8, 0.2, 2, 2, 0.4, 1])  # from the tallest


def random_spectra(parts, x=X, *, widths=(0.15, 0.4), apart=None, sign=1):
    """The model, the truths, and spectra of which half have noise of 2% of their tallest peak, and half 10%."""
    rng, count = np.random.default_rng(0), sum(part not in GROUND for part in parts)
    places = (np.arange(count) - (count - 1) / 2) * (apart or 10 / max(count, 1)) + 5
    places = rng.permuted(np.tile(places, (FITS, 1)), axis=1).T
    places += rng.uniform(-1, 1, places.shape) * (3.5 if count == 1 else 0.1 if apart else 1.5 / max(count, 1))
    heights, columns = rng.uniform(2, 6, places.shape), []
    peaks = zip(heights, places, strict=True)
    for part in parts:
        if part in GROUND:
            columns += [rng.uniform(*each, FITS) for each in GROUND[part]]
        else:
            height, place = next(peaks)
            columns += [sign * height, place, *rng.uniform(*widths, (1 + (part is voigt), FITS))]
    model, truth = functools.reduce(operator.add, parts), np.transpose([*columns, rng.uniform(1, 3, FITS)])
    noise = np.resize([0.02, 0.1], FITS) * heights.max(0, initial=2)
    return model, truth, model(x, *truth.T[..., None]) + noise[:, None] * rng.normal(size=(FITS, len(x)))


def assert_reaches_the_truths_cost(model, x, y, truth, share=0.97, **options):
    own, best = (mf.curve_fit(model, x, y, p0, **options) for p0 in (None, truth))
    is_reached = own.chi2 <= best.chi2 * (1 + 1e-4)
    assert min(is_reached[::2].mean(), is_reached[1::2].mean()) >= share


def with_noise(y, sigma=0.05):
    return y + sigma * np.random.default_rng(0).normal(size=np.shape(y))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("parts", "options"),
    [
        ([gaussian, LINE], {"widths": (0.15, 1)}),
        ([LINE, gaussian], {"widths": (0.15, 1)}),
        ([gaussian, exponential], {"widths": (0.15, 1)}),
        ([exponential, gaussian], {"widths": (0.15, 1)}),
        ([gaussian] * 3, {"widths": (0.15, 0.6)}),
        ([gaussian] * 3, {"sign": -1}),
        ([gaussian] * 3, {"widths": (0.03, 0.06), "share": 0.9}),
        ([gaussian] * 3, {"widths": (0.3, 0.4), "apart": 1.1}),
        ([gaussian] * 5, {}),
        *[
            pytest.param(parts, {}, marks=pytest.mark.slow)
            for parts in (
                [lorentzian, gaussian],
                [voigt, LINE],
                [lorentzian, CUBIC, lorentzian],
                [gaussian, WAVE],
                [PROPORTION, gaussian],
                [damped_sine, exponential],
                [exponential, LINE],
            )
        ],
    ],
    ids=lambda each: "+".join(part.__name__ for part in each) if isinstance(each, list) else "-".join(each),
)
def test_random_spectra_reach_the_cost_of_a_fit_from_the_truth(device, parts, options):
    options = dict(options)
    share = options.pop("share", 0.97)
    model, truth, y = random_spectra(parts, **options)
    assert_reaches_the_truths_cost(model, X, y, truth, share, device=device)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("order", ["descending", "shuffled", "uneven", "gaps", "far", "few", "many"])
def test_the_points_may_come_in_any_way(device, order):
    rng = np.random.default_rng(1)
    x = {
        "descending": X[::-1].copy(),
        "shuffled": rng.permutation(X),
        "uneven": np.sort(rng.uniform(0, 10, 200)),
        "few": np.linspace(0, 10, 30),
        "many": np.linspace(0, 10, 5000),
    }.get(order, X)
    model, truth, y = random_spectra([gaussian, LINE], x, widths=(0.4, 0.8))
    if order == "gaps":
        y[rng.random(y.shape) < 0.3] = np.nan
    if order == "far":
        x, truth = (
            x + 1e5,
            truth + np.outer(np.ones(FITS), [0, 1e5, 0, 0, 0]) - np.outer(truth[:, 3], [0, 0, 0, 0, 1e5]),
        )
    assert_reaches_the_truths_cost(model, x, y, truth, device=device)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("spike", [1, 2], ids="{} points wide".format)
def test_random_spikes_under_a_robust_loss(device, spike):
    rng, (model, truth, y) = np.random.default_rng(1), random_spectra([gaussian], widths=(0.2, 1))
    places = rng.integers(0, len(X) - 1, (FITS, 1)) + np.arange(spike)
    y[np.arange(FITS)[:, None], places] += truth[:, :1] * rng.uniform(1, 30, (FITS, 1))
    fits = [mf.curve_fit(model, X, y, p0, loss="cauchy", f_scale=0.3, device=device) for p0 in (None, truth)]
    own, best = (np.log1p(((y - model(X, *fit.params.T[..., None])) / 0.3) ** 2).sum(1) for fit in fits)
    assert np.mean(own <= best * (1 + 1e-4)) >= 0.99


SPIKED = {  # x, and a truth that spans about 50
    "gaussian": (X, [50, 4, 0.3, 5]),
    "exponential": (np.random.default_rng(0).permutation(X), [50, 1.2, 5]),
    "gaussian_2d": (tuple(np.indices((11, 11), float).reshape(2, -1)), [50, 4.3, 5.6, 1.2, 5]),
    "gaussian+damped_sine": (X, [50, 4, 0.2, 20, 0.1, 0.8, 1, 5]),
    "voigt": (X, [-50, 4, 0.3, 0.2, 5]),
    "biexponential": (X, [30, 3, 20, 0.3, 5]),
    "logistic4": (X, [5, 55, 3, 4]),
    "power_law": (X + 0.5, [0.5, 2]),
    "damped_sine": (X, [25, 0.2, 1.5, 1, 5]),
    "gaussian_2d_rotated": (tuple(np.indices((11, 11), float).reshape(2, -1)), [50, 4.3, 5.6, 2, 1, 0.5, 5]),
}


def assert_finds(model, x, y, clean, share, **options):
    fit = mf.curve_fit(model, x, y, **options)
    assert np.mean(fit.success & (((fit.predict(x) - clean) ** 2).mean(1) < 1)) >= share


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("name", "loss", "dtype"),
    [
        ("gaussian", "soft_l1", "f4"),
        ("exponential", "arctan", "f8"),
        ("gaussian_2d", "huber", "f8"),
        *[pytest.param(name, "cauchy", "f8", marks=pytest.mark.slow) for name in SPIKED],
    ],
)
def test_under_a_robust_loss_a_guess_survives_spikes_of_any_size(device, name, loss, dtype):
    (x, truth), rng = SPIKED[name], np.random.default_rng(0)
    model = functools.reduce(operator.add, [getattr(mf.models, part) for part in name.split("+")])
    clean, rows = model(x, *truth), np.arange(FITS)[:, None]
    places, signs = 4 * rng.integers(1, len(clean) // 4, (FITS, 3)), rng.choice([-1, 1], (FITS, 3))
    for where, spikes in [
        ((rows, places), 150 * signs),
        ((rows, places), signs * 10 ** rng.uniform(2, 12, places.shape)),
        ((rows[..., None], places[..., None] + [0, 1]), 1e9 * signs[..., None]),
        (rng.random((FITS, len(clean))) < 0.05, 2.0**32 - 1),
        ((rows, places[:, :1] - np.arange(5)), 9.97e36),
    ]:
        y = with_noise(np.tile(clean, (FITS, 1)), 1)
        y[where] += spikes
        own, best = (
            mf.curve_fit(model, np.asarray(x, dtype), y.astype(dtype), p0, loss=loss, f_scale=2, device=device)
            for p0 in (None, truth)
        )
        assert np.mean(own.success & (abs(own.predict(x) - best.predict(x)).max(1) < 0.1)) >= 0.97


@pytest.mark.slow_on_pocl
def test_a_tall_narrow_peak_is_no_spike(device):
    clean = gaussian(X, 1e4, np.linspace(4, 5, FITS)[:, None], 0.7 * X[1], 5)
    assert_finds(gaussian, X, with_noise(clean, 1), clean, 0.97, loss="cauchy", device=device)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("model", "ranges", "loss"),
    [
        (gaussian + exponential, [(20, 100), (2, 8), (0.1, 0.5), (500, 1000), (0.5, 1)], "cauchy"),
        (lorentzian + gaussian, [(70, 100), (4, 6), (0.1, 0.2), (20, 70), (4, 6), (1.5, 2)], "linear"),
    ],
    ids=["steep decay", "broad peak"],
)
def test_a_narrow_peak_on_high_ground(device, model, ranges, loss):
    truth = np.random.default_rng(0).uniform(*np.transpose(ranges), (3 * FITS, len(ranges)))
    clean = model(X, *truth.T[..., None], 0)
    assert_finds(model, X, with_noise(clean, 0.5), clean, 0.97, loss=loss, device=device)


@pytest.mark.slow_on_pocl
def test_a_sum_with_a_logistic_curve_needs_its_offset_fixed(device):
    model = gaussian + mf.models.logistic4
    clean = np.tile(model(X, 50, 2, 0.3, 0, 200, 5, 2, 0), (2, 1))
    assert_finds(model, X, with_noise(clean), clean, 1, fixed={"offset": 0}, device=device)


@pytest.mark.slow_on_pocl
def test_a_spike_does_not_take_the_guess(device):
    x = np.arange(200.0)
    y = with_noise(gaussian(x, 10, 90, 12, 0), 0.2)
    y[160] += 14
    assert mf.curve_fit(gaussian, x, y, loss="cauchy", f_scale=0.3, device=device)["center"] == pytest.approx(
        90, abs=0.3
    )


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("model", [gaussian + LINE, LINE + gaussian], ids=lambda model: model.__name__)
def test_the_order_of_a_sum_does_not_matter(device, model):
    x, centers = np.arange(1.0, 251), np.tile([70, 90, 130, 150], 25)
    fit = mf.curve_fit(model, x, with_noise(gaussian(x, 15, centers[:, None], 6, 0.2 * x)), device=device)
    assert_allclose(fit["center"], centers, atol=0.1)
    assert_allclose(fit["sigma"], 6, atol=0.1)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("place", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2))])
@pytest.mark.parametrize("name", ["Gauss1", "Gauss3"])
def test_nists_peaks_on_a_decay(device, reference_data, name, place):
    certified, parts = read_strd(reference_data / "nist_strd" / f"{name}.dat"), [gaussian, gaussian]
    parts.insert(place, exponential)
    fit = mf.curve_fit(functools.reduce(operator.add, parts), certified.x["x"], certified.y, device=device)
    assert fit.success
    assert fit.chi2 == pytest.approx({"Gauss1": 1275.79, "Gauss3": 1243.92}[name], abs=0.01)


@pytest.mark.slow_on_pocl
def test_counts_with_a_faint_peak_beside_a_bright_one(device):
    truth = np.tile([20_000, 3, 0.3, 30, 7, 0.2, 2], (FITS, 1))
    y = np.random.default_rng(0).poisson((gaussian + gaussian)(X, *truth.T[..., None])).astype("f4")
    assert_reaches_the_truths_cost(gaussian + gaussian, X.astype("f4"), y, truth, loss="poisson", device=device)


@pytest.mark.slow_on_pocl
def test_groups_of_any_length_even_without_enough_points(device):
    lengths, rng = [150, 1, 3, 60, 90, 200, 100], np.random.default_rng(0)
    labels = rng.permutation(np.repeat(range(7), lengths))
    x = rng.uniform(0, 10, len(labels))
    y = np.where(labels == 6, np.nan, with_noise(gaussian(x, 3, 2 + labels, 0.4, 2 * x)))
    fit = mf.curve_fit(gaussian + LINE, x, y, groups=labels, device=device)
    assert fit.success.tolist() == [True, False, False, True, True, True, False]
    assert_allclose(fit["center"][fit.success], [2, 5, 6, 7], atol=0.05)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("model", "options", "centers"),
    [
        (THREE, {}, [5, 8, 2]),
        (THREE.ordered(), {}, [2, 5, 8]),
        (THREE, {"p0": {"center1": 2.2}}, [2, 5, 8]),
        pytest.param(THREE, {"fixed": {"sigma1": 0.2}}, [8, 5, 2], marks=pytest.mark.slow),
        pytest.param(THREE, {"bounds": {"center3": (4, 6)}}, [8, 2, 5], marks=pytest.mark.slow),
        pytest.param(gaussian + gaussian, {"p0": {"center1": 8, "center2": 2}}, [8, 2], marks=pytest.mark.slow),
    ],
)
def test_peaks_are_numbered_from_the_tallest_unless_told_otherwise(device, model, options, centers):
    start = mf.curve_fit(
        model, X, with_noise(THREE(X, *np.tile(TRUTH, (FITS, 1)).T[..., None])), **options, device=device
    )
    assert_allclose(start.params[:, 1:-1:3], np.tile(centers, (FITS, 1)), atol=0.1)


def test_an_ordered_model_stays_so(tmp_path):
    for model in (gaussian.ordered() + gaussian + gaussian, gaussian + (gaussian + gaussian).ordered()):
        assert model._recipe == THREE.ordered()._recipe != THREE._recipe
    own = pickle.loads(pickle.dumps((gaussian + Model(np.polyval) + gaussian).ordered()))
    assert own._peaks == (((1, 0, 2), (5, 4, 6)),)
    y = with_noise(THREE(X, *np.tile(TRUTH, (FITS, 1)).T[..., None]))
    fit = mf.curve_fit(pickle.loads(pickle.dumps(THREE.ordered())), X, y, device="cpu")
    fit.save(tmp_path / "fit.safetensors")
    assert_allclose(fit["center1"], 2, atol=0.1)
    assert_allclose(mf.load(tmp_path / "fit.safetensors").predict(X), fit.predict(X))


def tiny_search(device):
    """Shuffled, with a gap and a spike, so that the points are sorted; and with parameters enough to lie on chip."""
    x = np.random.default_rng(0).permutation(np.linspace(0, 10, 70))
    y = with_noise(THREE(x, *TRUTH))
    y[5], y[9] = np.nan, 1e9
    with pytest.warns(mf.FitWarning, match="MAX_ITER"):
        start = mf.curve_fit(THREE, x, y, max_iter=0, loss="cauchy", device=device)
    assert_allclose(start.params, TRUTH, atol=0.3)


@pytest.mark.slow
def test_oclgrind_finds_no_race():
    assert oclgrind_report(tiny_search) == ""


@pytest.mark.slow
def test_nvrtc_compiles_the_search():
    h100()
    queue = type(cpu_device()._queue())
    with mock.patch.object(queue, "launch", autospec=True, side_effect=queue.launch) as launch:
        tiny_search("cpu")
    body, _, spec = next(call.args[1] for call in launch.mock_calls if call.args[1][0].__name__ == "guess_starts")
    assert nvrtc_compiles((body, 32, spec._replace(plan=Plan(32, 4))))


@pytest.mark.slow_on_pocl
def test_many_parameters_with_natural_limits_keep_their_errors(device):
    model, truth = voigt + voigt + LINE, (9, 3, 0.2, 0.15, 6, 7, 0.2, 0.15, -0.1, 5)
    y = with_noise(model(X, *truth), 0.02)
    expected = np.sqrt(np.diag(scipy.optimize.curve_fit(model, X, y, truth)[1]))
    np.testing.assert_allclose(mf.curve_fit(model, X, y, truth, device=device).stderr, expected, rtol=0.01)
