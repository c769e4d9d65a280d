"""The ensembles behave as scikit-learn's own estimators do, and learn."""

import numpy as np
import pytest
from devices import native, on_devices

import manyfit as mf

pytest.importorskip("sklearn.base")  # this folder would pass for "sklearn"

from sklearn import datasets, model_selection
from sklearn.utils.estimator_checks import check_estimator, check_sample_weight_equivalence_on_dense_data

from manyfit.sklearn import MLPEnsembleClassifier, MLPEnsembleRegressor


@pytest.mark.parametrize(
    "estimator", [MLPEnsembleRegressor, pytest.param(MLPEnsembleClassifier, marks=pytest.mark.slow)]
)
def test_scikit_learns_checks(estimator):
    """Batches and held-out rows are drawn by position, so weights equal repeated rows only without those."""
    drawn = {"check_sample_weight_equivalence_on_dense_data": "see the next test"}
    results = check_estimator(estimator(device="cpu"), expected_failed_checks=drawn, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 45


@pytest.mark.parametrize("estimator", [MLPEnsembleRegressor, MLPEnsembleClassifier])
def test_whole_weights_are_repeated_rows(estimator):
    whole = estimator(4, epochs=20, batch_size=None, validation_fraction=0, dtype="float64", device="cpu")
    check_sample_weight_equivalence_on_dense_data(estimator.__name__, whole)


def test_rows_of_little_weight_decide_neither_the_fit_nor_its_stop():
    x = np.linspace(-1, 1, 400)[:, None]
    y, weights = np.where(np.arange(400) % 4, -x[:, 0], x[:, 0]), np.where(np.arange(400) % 4, 1e-4, 1)
    model = MLPEnsembleRegressor(n_estimators=4, random_state=0, bootstrap=True, device="cpu").fit(x, y, weights)
    np.testing.assert_allclose(model.predict(x), x[:, 0], atol=0.05)


def test_a_regressor_learns_in_any_units_and_doubts_far_from_its_data():
    t = np.linspace(-1, 1, 300)
    x, y = np.c_[2e9 + 50 * t, np.full(300, 0.1)], 1e7 + 1e-2 * np.sin(3 * t)
    model = MLPEnsembleRegressor(random_state=0, bootstrap=True, device="cpu").fit(x, y)
    assert model.score(x, y) > 0.995
    probes = np.array([[2e9, 0.1], [2e9 + 300, 0.1]])
    (mean, spread), members = model.predict(probes, return_std=True), model.predict_members(probes)
    np.testing.assert_array_equal([mean, spread], [members.mean(axis=0), members.std(axis=0)])
    assert members.shape == (16, 2)
    assert spread[1] > 5 * spread[0]


def test_a_classifier_learns_the_iris_by_name():
    iris = datasets.load_iris()
    names, model = iris.target_names[iris.target], MLPEnsembleClassifier(random_state=0, device="cpu")
    assert model_selection.cross_val_score(model, iris.data, names, cv=3).mean() > 0.93
    probability, spread = model.fit(iris.data, names).predict_proba(iris.data, return_std=True)
    assert spread[probability.max(axis=1) < 0.8].mean() > 5 * spread[probability.max(axis=1) > 0.99].mean()


def test_members_that_diverge_are_left_out():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = MLPEnsembleRegressor(
        n_estimators=2, optimizer="sgd", learning_rate=[0.05, 1e6], random_state=0, device="cpu"
    )
    with pytest.warns(mf.FitWarning, match="1 of 2"):
        model.fit(x, x[:, 0])
    assert (len(model.population_), model.score(x, x[:, 0]) > 0.95) == (1, True)
    with pytest.warns(mf.FitWarning), pytest.raises(ValueError, match="every net diverged"):
        model.set_params(learning_rate=1e6).fit(x, x[:, 0])


def regressor(device, **options):
    return MLPEnsembleRegressor(random_state=0, device=device, **options)


INPUTS = np.random.default_rng(0).normal(size=(20, 2))


@pytest.mark.slow_on_pocl
def test_a_constant_target_is_predicted_exactly(device):
    for constant in 1e-6, 0.0, -3, np.float32(0.1), 1e-300, 1.7e308:
        model = regressor(device, n_estimators=7, epochs=3).fit(INPUTS, np.full(20, constant))
        mean, spread = model.predict(5 * INPUTS, return_std=True)
        assert set(mean) == set(model.predict_members(INPUTS).ravel()) == {float(constant)}
        assert not spread.any()


@pytest.mark.parametrize(("device", "dtype"), on_devices([("float32",), ("float64",)]))
def test_each_of_several_targets_keeps_its_own_scale(device, dtype):
    t = np.linspace(-1, 1, 60)
    centres, slopes = np.array([(1e-6, 0), (1e-6, 1e-18), (0, 1e-200), (0, 1e200), (5, 1)]).T
    y = centres + slopes * t[:, None]
    y[::2, 0] = np.nextafter(1e-6, 1)
    mean, spread = regressor(device, dtype=dtype).fit(t[:, None], y).predict(t[:, None], return_std=True)
    np.testing.assert_allclose(mean[:, 0], 1e-6, rtol=1e-15)
    assert (abs(mean - y)[:, 1:] < 0.1 * slopes[1:]).all()
    assert ((spread[:, 1:] > 0) & (spread[:, 1:] < 0.1 * slopes[1:])).all()


@native
def test_an_input_that_was_constant_in_training_is_ignored(device):
    x = np.c_[INPUTS[:, 0], np.zeros(20)]
    model = regressor(device, n_estimators=7, epochs=3).fit(x, x[:, 0])
    np.testing.assert_array_equal(model.predict(x + np.array([0, 50])), model.predict(x))


@pytest.mark.parametrize(
    ("estimator", "method"), [(MLPEnsembleRegressor, "predict"), (MLPEnsembleClassifier, "predict_proba")]
)
def test_a_word_is_no_flag(estimator, method):
    def predictions(bootstrap, return_std):
        model = estimator(bootstrap=bootstrap, epochs=2, random_state=0, device="cpu").fit(INPUTS, INPUTS[:, 0] > 0)
        return getattr(model, method)(INPUTS, return_std=return_std)

    for flags, name in (("False", False), "bootstrap"), ((False, "False"), "return_std"):
        with pytest.raises(TypeError, match=f"{name} must be True or False, not 'False'"):
            predictions(*flags)
    for flag in 0, 1, np.False_, np.True_, None:
        np.testing.assert_array_equal(predictions(flag, flag), predictions(bool(flag), bool(flag)), strict=True)
