"""Shared parameters, against one joint SciPy fit of all the curves."""

import warnings

import dask.array as da
import numpy as np
import pytest
from knowledge_cases import KINDS, P0, T, as_its_kind, assert_agrees, curves, decay, joint

import manyfit as mf
from manyfit._backends import find
from manyfit._fit.api.shared import most_bytes_on_a_gpu
from manyfit._fit.run.shared import plan_sample_of_fits
from manyfit._planning import override

pytestmark = pytest.mark.slow_on_pocl
slow = pytest.mark.slow


def expected(y, shared=(1,), model=decay, start=P0, **options):
    return joint(lambda i, row: model(T, *row) - y[i], len(y), start, list(shared), **options)


@pytest.mark.parametrize("model", KINDS)
def test_a_shared_fit_is_one_joint_fit(device, model):
    y = curves(model)
    with as_its_kind(model):
        fit = mf.curve_fit(model, T, y, P0, shared=("k",), device=device)
    assert_agrees(fit, *expected(y, model=model))
    assert np.ptp(fit["k"]) == 0
    np.testing.assert_allclose(fit.chi2, (fit.residuals(T, y) ** 2).sum(axis=1), 1e-6)


def test_fits_that_fail_take_no_part_and_are_counted(device):
    y = curves()
    y[0], y[1, 3], y[2, 1:] = np.nan, np.inf, np.nan
    with pytest.warns(mf.FitWarning, match="3 of 12 fits failed"):
        fit = mf.curve_fit(decay, T, y, P0, shared="k", device=device)
    assert_agrees(fit.at[3:], *expected(y[3:]))
    assert np.isnan(fit.params[:3]).all()


@slow
def test_a_fit_that_fails_at_first_joins_later_and_one_that_is_lost_leaves_no_trace(device):
    def limited(t, a, k, c, low, high):
        return decay(t, a, k, c) + 0 * np.sqrt((k - low) * (high - k))

    y, low, high = curves(), np.zeros(12), np.full(12, 9.0)
    low[:3], high[3:6] = 1.3, 1.2
    y[:3] = decay(T, 300, 1.6, 0)
    with pytest.warns(mf.FitWarning, match="3 of 12 fits failed: 3 NOT_FINITE"):
        fit = mf.curve_fit(
            limited, T, y, (80, 1.28, 8, 0, 0), shared="k", fixed={"low": low, "high": high}, device=device
        )
    params, covariance = expected(y[3:])
    np.testing.assert_allclose(fit.params[3:, :3], params, 1e-6)
    np.testing.assert_allclose(fit.covariance[3:, :3, :3], covariance, 1e-4)


@slow
@pytest.mark.parametrize("shared", [("k", "c"), ("a", "k", "c")])
@pytest.mark.parametrize("p0", [(5, 8.0, -40), None])
def test_several_are_shared_from_a_poor_start_or_none(device, shared, p0):
    y = curves()
    fit = mf.curve_fit(decay, T, y, p0, shared=shared, device=device)
    assert_agrees(fit, *expected(y, [fit.names.index(name) for name in shared]), within=1e-3)


@slow
def test_groups_a_guess_and_where(device):
    y, order = curves(), np.random.default_rng(0).permutation(12 * len(T))
    x, labels = np.tile(T, 12)[order], np.repeat(np.arange(12), len(T))[order]
    fit = mf.curve_fit(
        mf.models.exponential, x, y.ravel()[order], shared="rate", groups=labels, where=np.arange(12) > 1, device=device
    )
    assert_agrees(fit.at[2:], *expected(y[2:]))


@slow
def test_a_shared_parameter_has_one_prior_and_passes_its_error_through_a_tie(device):
    y = curves()
    prior = {"k": (1.1, 0.01), "a": (75, 5)}
    fit = mf.curve_fit(decay, T, y, P0, sigma=1, shared="k", prior=prior, tied={"c": "10*k"}, device=device)
    params, inner = joint(
        lambda i, row: decay(T, *row, 10 * row[1]) - y[i], 12, P0[:2], [1],
        lambda rows: np.append((rows[:, 0] - 75) / 5, (rows[0, 1] - 1.1) / 0.01), scaled=False,
    )  # fmt: skip
    slopes = np.array([[1, 0], [0, 1], [0, 10]])
    assert_agrees(fit, params @ slopes.T, slopes @ inner @ slopes.T)
    np.testing.assert_allclose(
        fit.prior_chi2.sum(), ((params[:, 0] - 75) ** 2).sum() / 25 + ((params[0, 1] - 1.1) / 0.01) ** 2, 1e-5
    )


@slow
def test_a_shared_parameter_on_its_bound_is_held(device):
    y = curves()
    fit = mf.curve_fit(decay, T, y, P0, sigma=1, absolute_sigma=True, shared="k", bounds={"k": (1.1, 2)}, device=device)
    held = mf.curve_fit(decay, T, y, P0, sigma=1, absolute_sigma=True, fixed={"k": 1.1}, device=device)
    np.testing.assert_allclose(fit.params, held.params, 1e-8)
    np.testing.assert_allclose(fit.stderr, np.where([0, 1, 0], np.nan, held.stderr), 1e-8)
    assert (fit.at_bound == [False, True, False]).all()


@slow
def test_a_shared_parameter_that_each_fit_can_undo_is_singular(device):
    with pytest.warns(mf.FitWarning, match="12 SINGULAR"):
        fit = mf.curve_fit("a*b*exp(-x) + c", T, curves(), (9, 9, 9), shared="b", device=device)
    assert np.isnan(fit.stderr[:, 1]).all()


@slow
def test_many_parameters_and_long_curves(device):
    for size, points, count in ((14, 60, 4), (3, 70_000, 2)):
        x = np.linspace(0, 3, points)
        design, y = np.cos(np.outer(x, np.arange(size))), np.random.default_rng(0).normal(size=(count, points))
        formula = " + ".join(f"c{j}*cos({j}*x)" for j in range(size))
        fit = mf.curve_fit(formula, x, y, np.ones(size), shared=("c0", "c2"), device=device)
        assert_agrees(fit, *joint(lambda i, row: design @ row - y[i], count, np.ones(size), [0, 2]))  # noqa: B023


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_two_lifetimes_from_few_photons(device, dtype):
    def lifetimes(t, a1, tau1, a2, tau2):
        return a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2)

    rng, t = np.random.default_rng(0), np.linspace(0, 12, 64, dtype=dtype)
    y = rng.poisson(lifetimes(t, rng.uniform(30, 60, (5000, 1)), 0.6, rng.uniform(15, 30, (5000, 1)), 2.8)).astype(
        dtype
    )
    fit = mf.curve_fit(lifetimes, t, y, (40, 0.4, 20, 4), shared=("tau1", "tau2"), loss="poisson", device=device)
    assert (abs(fit.params[0, 1::2] - [0.6, 2.8]) < 4 * fit.stderr[0, 1::2]).all()
    assert (fit.stderr[0, 1::2] < 0.01).all()
    model = lifetimes(t.astype(float), *fit.params.astype(float).T[..., None])
    for j in (0, 2):  # the likelihood's slope by each lifetime, in units of its error
        slope = fit.params[:, j, None] * np.exp(-t / fit.params[0, j + 1]) * t / fit.params[0, j + 1] ** 2
        assert abs(((y / model - 1) * slope).sum()) * fit.stderr[0, j + 1] < 0.1


@slow
def test_fits_that_fail_and_recover_do_not_hold_up_the_others(device):
    rng, t = np.random.default_rng(0), np.linspace(0, 10, 80)
    y = rng.poisson(
        decay(t, rng.uniform(20, 50, (2000, 1)), 1, 0.02)
    )  # many have their minimum where the model is zero
    with pytest.warns(mf.FitWarning, match="of 2,000 fits failed"):
        fit = mf.curve_fit(decay, t, y, (30, 0.8, 0.1), shared="k", loss="poisson", device=device)
    assert fit.success.mean() > 0.5
    assert (abs(fit["k"] - 1) < 3 * fit.stderr[:, 1])[fit.success].all()


@slow
def test_a_start_from_a_sample_saves_passes_and_changes_nothing(device):
    y, p0 = curves(count=60), (5, 8.0, -40)
    plain = mf.curve_fit(decay, T, y, p0, shared="k", device=device)
    with override({plan_sample_of_fits: lambda *_: 3}):
        fit = mf.curve_fit(decay, T, y.reshape(4, 15, -1), p0, shared="k", device=device)
    assert_agrees(fit, plain.params.reshape(4, 15, 3), plain.covariance.reshape(4, 15, 3, 3))
    assert fit.n_iter[0, 0] < plain.n_iter[0]


@slow
def test_dask_takes_one_pass_an_iteration(device):
    y, reads = curves(), []

    def noted(block):
        reads.append(block.size)
        return block

    lazy = da.from_array(y.reshape(4, 3, -1), (3, 2, 10)).map_blocks(noted, meta=y[:0, :0, None])
    fit = mf.curve_fit(decay, T, lazy, P0, shared="k", device=device).compute()
    params, covariance = expected(y)
    assert_agrees(fit, params.reshape(4, 3, 3), covariance.reshape(4, 3, 3, 3))
    assert sum(reads) == y.size * (fit.n_iter[0, 0] + 1)
    guessed = mf.curve_fit(mf.models.exponential, T, lazy, shared="rate", device=device).compute()
    np.testing.assert_allclose(guessed.params, fit.params, 1e-6)


@slow
def test_data_that_are_larger_than_the_gpu_stream_in_every_pass(device):
    if find(device)._target.is_cpu:
        pytest.skip("the CPU reads its data in place")
    y = curves()
    with override({most_bytes_on_a_gpu: lambda: 0}):
        assert_agrees(mf.curve_fit(decay, T, y, P0, shared="k", device=device), *expected(y))


@slow
def test_a_repeated_call_on_a_device_follows_its_data_and_its_start(device):
    for seed, p0 in ((0, P0), (0, P0), (1, P0), (2, (70.0, 0.9, 9.0)), (3, (5.0, 8.0, -40.0))):
        y = curves(seed=seed)
        fit = mf.curve_fit(decay, mf.to_device(T, device), mf.to_device(y, device), p0, shared="k")
        np.testing.assert_allclose(np.asarray(fit.params), expected(y)[0], 1e-6)


@slow
@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(("name", "p0"), [("a", (0, 2, 0)), ("k", (1, 0, 1))])
def test_a_start_from_which_no_fit_converges_is_replaced(device, name, p0, is_lazy):
    y = curves()
    with warnings.catch_warnings(action="error"):
        fit = mf.curve_fit(decay, T, da.from_array(y, (5, -1)) if is_lazy else y, p0, shared=name, device=device)
        assert_agrees(fit.compute() if is_lazy else fit, *expected(y, [fit.names.index(name)]), within=1e-3)


@slow
def test_a_shared_parameter_leaves_a_bound_where_the_cost_has_its_maximum(device):
    def broadened(t, a, k, c):
        return decay(t, a, 0.5 + k * k, c)

    y = curves()
    fit = mf.curve_fit(broadened, T, y, (80, 0, 8), shared="k", bounds={"k": (0, 3)}, device=device)
    assert_agrees(fit, *expected(y, model=broadened), within=1e-2)


@slow
@pytest.mark.parametrize(("fill", "dtype"), [(1e6, "f8"), (1e18, "f8"), (1e30, "f8"), (1e9, "f4"), (9.97e36, "f4")])
def test_a_curve_of_fill_values_makes_no_false_success(device, fill, dtype):
    y = np.vstack([np.full(len(T), fill), curves()]).astype(dtype)
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        fit = mf.curve_fit(decay, T, y, P0, shared="k", dtype=dtype, device=device)
    params, covariance = expected(y[1:])
    assert fit.success[1:].all() or fill > 1e6
    assert (abs(fit["k"] - params[0, 1]) < 0.1 * covariance[0, 1, 1] ** 0.5)[fit.success].all()


@slow
@pytest.mark.parametrize("width", [{"shared": "sigma"}, {"fixed": {"sigma": 1.2}}, {"p0": {"sigma": 1.2}}])
def test_a_guess_stays_positive_under_another_width(device, width):
    rows, columns = np.mgrid[:7, :7]
    y = np.random.default_rng(0).poisson(mf.models.gaussian_2d((columns, rows), 100, 3.2, 3, 1.2, 0.02), (300, 7, 7))
    fit = mf.curve_fit(mf.models.gaussian_2d, None, y, loss="poisson", device=device, **width)
    assert fit.success.all()
    assert abs(fit["sigma"].mean() - 1.2) < 0.02


@slow
def test_a_start_is_replaced_in_a_repeated_call_on_a_device_too(device):
    x, y = mf.to_device(T, device), mf.to_device(curves(), device)
    for _ in range(3):
        assert np.all(np.asarray(mf.curve_fit(decay, x, y, (0, 2, 0), shared="a").success))


@slow
def test_many_saturated_curves_do_no_harm_in_float32(device):
    y = np.vstack([np.full((2000, len(T)), 65_535), curves(count=2000)]).astype("f4")
    fit, clean = (mf.curve_fit(decay, T.astype("f4"), each, P0, shared="k", device=device) for each in (y, y[2000:]))
    assert fit.success.all()
    assert abs(fit["k"][0] - clean["k"][0]) < 0.1 * clean.stderr[0, 1]
