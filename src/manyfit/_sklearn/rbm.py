"""scikit-learn's `BernoulliRBM`, trained by `manyfit.RBM`."""

import numbers
import time
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays.checks import checked_count
from .._arrays.intake import take
from .._backends import requested
from .._lang import F32
from .._rbm import RBM, restore
from .._rbm.arguments import per_machine
from .._rbm.run.data import summarise
from .._rbm.run.state import KIND
from .._store import Stored


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A restricted Boltzmann machine, trained by persistent contrastive divergence on rows in their given order.

    It differs from scikit-learn's in its random numbers, in that `fit` starts the visible biases at the logit of the
    data's means, and in that data outside [0, 1] are refused. Sparse rows are made dense.

    Parameters
    ----------
    n_components : int
        The number of hidden units.
    learning_rate : float
    batch_size : int
        The rows of an update, and the number of chains.
    n_iter : int
        The passes over the data.
    verbose : int
        Whether to print the pseudo-likelihood after each pass.
    random_state : int, RandomState or None
    device : str or None
        As for `manyfit.RBM`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    intercept_hidden_ : ndarray of shape (n_components,)
    intercept_visible_ : ndarray of shape (n_features,)
    h_samples_ : ndarray of shape (batch_size, n_components)
        The chains' hidden states.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def fit(self, X: Any, y: Any = None) -> Self:
        if not isinstance(self.verbose, numbers.Real | np.bool_ | None):
            raise TypeError(f"verbose must be True, False or a number, not {self.verbose!r}.")
        rows, passes = self._rows(X, reset=True), checked_count(self.n_iter, "n_iter", 0)
        self._start(rows)
        if not self.verbose or not passes:
            self._train(rows, passes, self.batch_size, is_new=True)
        for number in range(passes if self.verbose else 0):
            start = time.perf_counter()
            self._train(rows, 1, self.batch_size, is_new=not number)
            score, seconds = self._pseudo_likelihood(rows, self._seed).mean(), time.perf_counter() - start
            print(f"[BernoulliRBM] Iteration {number + 1}, pseudo-likelihood = {score:.2f}, time = {seconds:.2f}s")
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One update with all of `X`."""
        is_first = not hasattr(self, "components_")
        rows = self._rows(X, reset=is_first)
        if is_first:
            self._start(rows)
        self._train(rows, 1, len(rows), is_new=False)  # one batch says too little about the means
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The probability that each hidden unit is on."""
        check_is_fitted(self)
        rows = self._rows(X)
        return self._machine(np.result_type(rows, self.components_)).transform(rows)

    def gibbs(self, v: Any) -> np.ndarray:
        """The visible units after one Gibbs step from `v`, as truth values."""
        check_is_fitted(self)
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        chances = self._machine().transform(v.toarray() if sparse.issparse(v) else v)
        hidden = self.random_state_.uniform(size=chances.shape) < chances
        mirror = RBM.from_weights(
            self.components_.T, self.intercept_hidden_, self.intercept_visible_, dtype=chances.dtype, device=self.device
        )
        chances = mirror.transform(hidden)
        return self.random_state_.uniform(size=chances.shape) < chances

    def score_samples(self, X: Any) -> np.ndarray:
        """The pseudo-likelihood of each row, from one unit drawn at random. `RBM.log_likelihood` is the true one."""
        check_is_fitted(self)
        return self._pseudo_likelihood(self._rows(X), self.random_state)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _pseudo_likelihood(self, rows: np.ndarray, random_state: Any) -> np.ndarray:
        machine, flipped = self._machine(), rows.copy()
        places = np.arange(len(rows)), check_random_state(random_state).randint(0, rows.shape[1], len(rows))
        flipped[places] = 1 - rows[places]
        return rows.shape[1] * special.log_expit(-machine.free_energy(rows) + machine.free_energy(flipped))

    def _rows(self, X: Any, *, reset: bool = False) -> np.ndarray:
        rows = validate_data(
            self, X, accept_sparse=True, reset=reset, dtype=(np.float64, np.float32), ensure_all_finite=False
        )
        rows = rows.toarray() if sparse.issparse(rows) else rows
        if reset:  # before any fitted attribute is made
            summarise(take(rows[None], "X").view, "X", F32)
        return rows

    def _start(self, rows: np.ndarray) -> None:
        hidden, chains = checked_count(self.n_components, "n_components"), checked_count(self.batch_size, "batch_size")
        per_machine(self.learning_rate, "learning_rate", None)
        self._seed, self._steps = int(check_random_state(self.random_state).randint(2**31 - 1)), 0
        self._adopt(RBM(rows.shape[1], hidden, seed=self._seed, dtype=rows.dtype, device="cpu"))
        self.h_samples_ = np.zeros((chains, hidden), rows.dtype)

    def _adopt(self, machine: RBM) -> None:
        parts = machine.weights, machine.visible_bias, machine.hidden_bias
        self.components_, self.intercept_visible_, self.intercept_hidden_ = (part.copy() for part in parts)

    def _machine(self, dtype: Any = None) -> RBM:
        """Made from the fitted attributes at each use, because users may change those."""
        parts = self.components_, self.intercept_visible_, self.intercept_hidden_
        return RBM.from_weights(*parts, dtype=self.components_.dtype if dtype is None else dtype, device=self.device)

    def _train(self, rows: np.ndarray, epochs: int, batch_size: int, *, is_new: bool) -> None:
        stored = self._machine()._state.stored()
        settings = {**stored.settings, "is_new": is_new, "steps": self._steps}
        arrays = {**stored.arrays, "chains": self.h_samples_[None]}
        machine = restore(Stored(KIND, settings, arrays), requested(self.device))
        machine.fit(
            rows, epochs=epochs, batch_size=batch_size, learning_rate=self.learning_rate, persistent=True,
            shuffle=False, seed=self._seed, progress=False,
        )  # fmt: skip
        self._adopt(machine)
        stored = machine._state.stored()
        chains, self._steps = stored.arrays["chains"][0, : len(self.h_samples_)], stored.settings["steps"]
        self.h_samples_ = np.concatenate([chains.astype(self.h_samples_.dtype), self.h_samples_[len(chains) :]])
