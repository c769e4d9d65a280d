"""A little of each family, as users call it. `make test-platforms` runs it on imitations of their machines."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from devices import device_names
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._backends import find

pytestmark = pytest.mark.slow

T = np.linspace(0, 5, 40)
NOISE = np.random.default_rng(0).normal(size=(50, 40))


@pytest.fixture(params=device_names(needs_float64=False))
def device(request):
    return request.param


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def washout(t, a, k, c):
    return a * np.convolve(np.exp(-((t - 1) ** 2) * 9), np.exp(-k * t))[: len(t)] + c


def edge(t, a, k, c):
    return a * scipy.special.erf(t - k) + np.sin(c * t)


def assert_as_in_scipy(fit, model, y):
    params, covariance = scipy.optimize.curve_fit(model, T, y[7].astype(float), (9, 1, 1))
    assert fit.compiled
    assert fit.success.all()
    assert_allclose(fit.params[7], params, atol=0.02 * np.sqrt(np.diag(covariance)).min())
    assert_allclose(fit.stderr[7], np.sqrt(np.diag(covariance)), rtol=0.01)


@pytest.mark.parametrize("model", [decay, washout, edge])
def test_float32_data_are_fitted_against_a_float64_x(device, model):
    y = (model(T, 10, 1.2, 1.1) + 0.1 * NOISE).astype(np.float32)
    assert_as_in_scipy(mf.curve_fit(model, T, y, (9, 1, 1), dtype="float32", device=device), model, y)


def test_float64_arguments_are_fitted_in_float32_on_request(device):
    y, p0 = decay(T, 10, 1.2, 1.1) + 0.1 * NOISE, np.tile([9.0, 1, 1], (50, 1))
    fit = mf.curve_fit(decay, T, y, p0, bounds=(p0 / 9, p0 * 9), dtype="float32", device=device)
    assert_as_in_scipy(fit, decay, y)
    assert_allclose(fit.predict(T)[7], decay(T, *fit.params[7]), rtol=1e-5)


def test_float64_is_exact_or_refused_with_a_remedy(device):
    if find(device)._target.has_float64:
        assert_allclose(mf.curve_fit(decay, T, decay(T, 10, 1.2, 1.1), device=device).params, (10, 1.2, 1.1), 1e-9)
    else:
        with pytest.raises(mf.DeviceError, match=r'no float64.*dtype="float32"'):
            mf.curve_fit(decay, T, decay(T, 10, 1.2, 1.1), device=device)


def test_a_cameras_spots_need_no_start(device):
    rows, columns = np.mgrid[:7, :7]
    spots = np.random.default_rng(1).poisson(
        900 * np.exp(-((columns - 3.2) ** 2 + (rows - 2.9) ** 2) / 3) + 20, (30, 7, 7)
    )
    fit = mf.curve_fit(
        mf.models.gaussian_2d, None, spots.astype(np.uint16), loss="poisson", dtype="float32", device=device
    )
    assert_allclose(np.mean([fit["x0"], fit["y0"]], axis=1), (3.2, 2.9), atol=0.01)


def test_circles(device):
    points = np.stack([3 + 2 * np.cos(T), 2 * np.sin(T) - 1], axis=-1)
    assert_allclose(mf.fit_circle(points, dtype="float32", device=device).params, (3, -1, 2), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("name", ["sum", "mean", "std", "median"])
def test_reductions(device, name, dtype):
    a = np.random.default_rng(2).uniform(0, 255, (301, 70)).astype(dtype)
    for axis in (0, 1):
        found = getattr(mf, name)(a, axis, dtype="float32", device=device)
        assert_allclose(found, getattr(np, name)(a, axis), rtol=2e-6)


def test_positions(device):
    assert_array_equal(mf.argmax(NOISE.astype(np.float32), axis=1, device=device), NOISE.argmax(1))


def test_a_function_of_float64_arrays_is_reduced_in_float32_on_request(device):
    found = mf.map_reduce(lambda p, q: (p - q) ** 2, NOISE, T, axis=1, dtype="float32", device=device)
    assert_allclose(found, ((NOISE - T) ** 2).sum(1), rtol=2e-6)


def test_an_x_that_float32_cannot_hold_is_fitted_or_refused(device):
    def slope():
        return mf.curve_fit("a + b*x", 1.7e9 + T, 3 * T, dtype="float32", device=device)["b"]

    if find(device)._target.has_float64:
        assert slope() == pytest.approx(3, 1e-5)
    else:
        with pytest.raises(mf.DeviceError, match="Subtract an origin"):
            slope()


def test_each_slice_and_group_must_survive_float32(device):
    a, labels = np.c_[1.7e9 + T, T], np.tile([0, 1], 40)
    arc = np.c_[np.cos(T), np.sin(T)]
    stems = np.stack([arc + 5e6, arc + 5.02e6], 1).reshape(-1, 2)
    calls = {
        lambda **options: mf.std(a, 0, **options)[0]: T.std(),
        lambda **options: mf.reduce_by(a.ravel(), labels, op="std", **options).values[0]: T.std(),
        lambda **options: mf.fit_circle(stems, groups=labels, **options).params[1, 2]: 1,
    }
    for call, expected in calls.items():
        if find(device)._target.has_float64:
            assert call(device=device) == pytest.approx(expected, 1e-5)
        else:
            with pytest.raises(mf.DeviceError, match="Subtract an origin"):
                call(dtype="float32", device=device)
    assert_allclose(mf.mean(a, 0, dtype="float32", device=device), a.mean(0), 1e-6)


def test_networks_learn(device, tmp_path):
    x, nets = T[:, None] / 5, mf.Population([1, 8, 1], 4, device=device)
    before = np.mean((nets.forward(x) - x**2) ** 2)
    nets.fit(x, x**2, epochs=300, learning_rate=0.03)
    assert np.mean((nets.forward(x) - x**2) ** 2) < before / 10
    nets.save(tmp_path / "nets")
    assert_array_equal(mf.load(tmp_path / "nets").parameters, nets.parameters)


def test_an_rbm_infers_and_learns(device):
    bits, rbm = np.tile(np.eye(2).repeat(3, axis=1), (32, 1)), mf.RBM(6, 3, device=device)
    before = np.mean(rbm.log_likelihood(bits))
    rbm.fit(bits, epochs=200, batch_size=16, learning_rate=0.1)
    assert np.mean(rbm.log_likelihood(bits)) > before + 1
    assert_allclose(rbm.transform(bits), scipy.special.expit(bits @ rbm.weights.T + rbm.hidden_bias), atol=1e-5)


def test_a_formula_is_no_file_pattern(device, tmp_path):
    (tmp_path / "a.x").write_text("x,y\n1,2\n2,4\n3,6\n")
    source = str(mf.__path__[0]).removesuffix("manyfit")
    call = f"import sys; sys.path.insert(0, {source!r}); from manyfit._cli import main; main()"
    arguments = ["fit", "a.x", "--model", "a*x", "--format", "csv", "--device", device]
    done = subprocess.run([sys.executable, "-c", call, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    names, values = (line.split(",") for line in done.stdout.split())
    assert float(values[names.index("a")]) == pytest.approx(2)


def test_a_read_only_target_leaves_no_partial_file(tmp_path):
    (target := tmp_path / "nets").write_text("old")
    target.chmod(0o444)
    try:
        mf.Population([1, 1], 1, device="cpu").save(target)
    except PermissionError:  # as on Windows
        assert target.read_text() == "old"
    assert [each.name for each in tmp_path.iterdir()] == ["nets"]
