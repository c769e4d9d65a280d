"""Ensembles of multilayer perceptrons as scikit-learn estimators."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays.checks import checked_count, checked_flag
from .._nets.api.ensemble import train_ensemble

_PARAMETERS = """

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        The hidden layers' widths.
    n_estimators : int
        How many networks are trained. They differ in their starting weights and in the order of their rows.
    activation, optimizer, learning_rate, momentum, weight_decay, epochs, batch_size, dtype, device
        As for `manyfit.Population` and its `fit`.
    validation_fraction : float
        The share of rows held out. Each member ends with the weights that did best on them; 0 trains on all rows.
    patience : int or None
        A member stops after this many epochs without gain on the held-out rows.
    bootstrap : bool
        Whether each member trains on its own resample of the rows, which widens the spread.
    random_state : int, RandomState or None
        The source of all draws.

    Attributes
    ----------
    population_ : manyfit.Population
        The members that did not diverge. They work on scaled columns.
    history_
        What their `fit` returned.
    """


def _is_set(flag: Any, name: str) -> bool:
    return flag is not None and checked_flag(flag, name)


class _MLPEnsemble(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden_layer_sizes: Any = (32,),
        *,
        n_estimators: int = 16,
        activation: Any = "tanh",
        optimizer: str = "adam",
        learning_rate: Any = 0.01,
        momentum: Any = 0.0,
        weight_decay: Any = 0.0,
        epochs: int = 200,
        batch_size: int | str | None = "auto",
        validation_fraction: float = 0.1,
        patience: int | None = 30,
        bootstrap: bool = False,
        random_state: Any = None,
        dtype: Any = "float32",
        device: str | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_estimators = n_estimators
        self.activation = activation
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.epochs = epochs
        self.batch_size = batch_size
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.bootstrap = bootstrap
        self.random_state = random_state
        self.dtype = dtype
        self.device = device

    def _train(self, x: np.ndarray, y: np.ndarray, sample_weight: Any, *, classifies: bool) -> None:
        options = self.get_params(deep=False)
        hidden = options.pop("hidden_layer_sizes")
        self._ensemble, self.history_ = train_ensemble(
            x,
            y,
            classifies=classifies,
            hidden=[hidden] if isinstance(hidden, numbers.Number) else hidden,
            size=checked_count(options.pop("n_estimators"), "n_estimators", 1),
            seed=int(check_random_state(options.pop("random_state")).randint(2**31 - 1)),
            bootstrap=_is_set(options.pop("bootstrap"), "bootstrap"),
            sample_weight=sample_weight,
            **options,
        )
        self.population_ = self._ensemble.nets

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "population_")
        return validate_data(self, X, reset=False, dtype=np.float64)


class MLPEnsembleRegressor(MultiOutputMixin, RegressorMixin, _MLPEnsemble):  # type: ignore[misc]
    __doc__ = "The mean of many small networks, trained at once. Inputs and targets are standardised." + _PARAMETERS

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of `X` and the targets `y`, which may have several columns.

        `sample_weight` weighs the rows in the scaling, the training and the validation; 0 leaves one out.
        """
        X, y = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self._target_shape = y.shape[1:]
        self._train(X, np.asarray(y, np.float64).reshape(len(y), -1), sample_weight, classifies=False)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The members' mean for each row of `X`, and with `return_std` also their standard deviation."""
        inputs, return_std = self._inputs(X), _is_set(return_std, "return_std")
        mean, spread = (array.reshape(-1, *self._target_shape) for array in self._ensemble.predict(inputs))
        return (mean, spread) if return_std else mean

    def predict_members(self, X: Any) -> np.ndarray:
        """Each member's prediction for `X`, along a first axis."""
        inputs = self._inputs(X)
        return self._ensemble.members(inputs).reshape(-1, len(inputs), *self._target_shape)


class MLPEnsembleClassifier(ClassifierMixin, _MLPEnsemble):  # type: ignore[misc]
    __doc__ = "The mean probabilities of many small networks, trained at once. Inputs are standardised." + _PARAMETERS

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of `X` and their classes `y`.

        `sample_weight` weighs the rows in the scaling, the training and the validation; 0 leaves one out.
        """
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self._train(
            X, (labels[:, None] == np.arange(len(self.classes_))).astype(np.float64), sample_weight, classifies=True
        )
        return self

    def predict_proba(self, X: Any, return_std: bool = False) -> Any:
        """The members' mean probability of each class for `X`, and with `return_std` also their standard deviation."""
        inputs, return_std = self._inputs(X), _is_set(return_std, "return_std")
        mean, spread = self._ensemble.predict(inputs)
        mean /= mean.sum(axis=1, keepdims=True)  # in float32 they add up to one only within 1e-7
        return (mean, spread) if return_std else mean

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_members(self, X: Any) -> np.ndarray:
        """Each member's probabilities for `X`, `(members, rows, classes)`."""
        inputs = self._inputs(X)
        return self._ensemble.members(inputs)
