"""scikit-learn's `BernoulliRBM`, trained by `manyfit.RBM`."""

import numbers
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays.checks import checked_count
from .._backends import requested
from .._planning import overridable
from .._rbm import RBM, restore
from .._rbm.arguments import per_machine
from .._rbm.maths.units import first_visible_biases
from .._rbm.run.state import KIND
from .._sizes import round_up, spans
from .._store import Stored

_LARGEST_EXPONENT = 80.0  # that float32 holds with room to spare
_ROUNDING = 1e-6  # by which a scaler's float32 may miss 0 or 1
dense_values: Callable[[], int] = overridable(lambda: 2**23)  # of a sparse matrix, at a time


def _clipped(rows: Any, name: str, stacklevel: int) -> Any:
    """An array or a CSR matrix within [0, 1]. The user's own is never changed."""
    is_sparse = not isinstance(rows, np.ndarray)
    if is_sparse and not rows.has_canonical_format:
        (rows := rows.copy()).sum_duplicates()
    values = rows.data if is_sparse else rows
    if values.dtype == bool or not values.size:
        return rows
    low, high = values.min(), values.max()
    if low >= 0 and high <= 1:
        return rows
    assert_all_finite(values, input_name=name)
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        warnings.warn(
            f"{name} has values from {low:g} to {high:g}, which are clipped to [0, 1]. Scale the columns first, "
            "for instance with MinMaxScaler(clip=True).",
            DataConversionWarning,
            stacklevel=stacklevel,
        )
    values = values.clip(0, 1)
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape) if is_sparse else values


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows


def _rows_at_once(rows: Any, batch_size: int) -> int:
    return round_up(max(1, dense_values() // rows.shape[1]), batch_size) if sparse.issparse(rows) else len(rows)


def _blocks(rows: Any, batch_size: int = 1) -> Iterator[np.ndarray]:
    """Whole batches of dense rows."""
    return (_dense(rows[first:stop]) for first, stop in spans(rows.shape[0], _rows_at_once(rows, batch_size)))


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A restricted Boltzmann machine, trained by persistent contrastive divergence on rows in their given order.

    It differs from scikit-learn's in its random numbers, in that `fit` starts the visible biases at the logit of the
    data's means, and in that data outside [0, 1] are clipped, with a warning.

    Parameters
    ----------
    n_components : int
        The number of hidden units.
    learning_rate : float
        The size of an update.
    batch_size : int
        The rows of an update, and the number of chains.
    n_iter : int
        The passes over the data.
    verbose : int
        Whether to print the pseudo-likelihood after each pass.
    random_state : int, RandomState or None
        The source of all draws.
    device : str or None
        As for `manyfit.RBM`. `gibbs` always runs on the host.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights.
    intercept_hidden_ : ndarray of shape (n_components,)
        The hidden units' biases.
    intercept_visible_ : ndarray of shape (n_features,)
        The visible units' biases.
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
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train a new machine on the rows of `X`, which may be sparse. `y` is ignored."""
        if not isinstance(self.verbose, numbers.Real | np.bool_ | None):
            raise TypeError(f"verbose must be True, False or a number, not {self.verbose!r}.")
        rows, passes = self._rows(X, reset=True), checked_count(self.n_iter, "n_iter", 0)
        self._start(rows)
        is_whole = rows.shape[0] <= _rows_at_once(rows, self.batch_size)
        if is_whole and not (self.verbose and passes):
            self._train(_dense(rows), passes, self.batch_size, is_new=True)
            return self
        if not is_whole:
            self.intercept_visible_[:] = first_visible_biases(np.asarray(rows.mean(axis=0)).ravel())
        for number in range(passes):
            start = time.perf_counter()
            for block in _blocks(rows, self.batch_size):
                self._train(block, 1, self.batch_size, is_new=is_whole and not number)
            if self.verbose:
                score, seconds = self._pseudo_likelihood(rows, self._seed).mean(), time.perf_counter() - start
                print(f"[BernoulliRBM] Iteration {number + 1}, pseudo-likelihood = {score:.2f}, time = {seconds:.2f}s")
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One update with all of `X`. `y` is ignored."""
        rows = _dense(self._rows(X, reset=not hasattr(self, "components_")))
        if not hasattr(self, "_seed"):
            given = {name: value for name, value in vars(self).items() if name.endswith("_")}  # by the user's hand
            self._start(rows)
            for name, value in given.items():
                setattr(self, name, value)
        self._train(rows, 1, len(rows), is_new=False)  # one batch says too little about the means
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The probability that each hidden unit is on, for each row of `X`."""
        check_is_fitted(self)
        rows = self._rows(X)
        machine = self._machine(np.result_type(rows.dtype, self.components_))
        parts = [machine.transform(block) for block in _blocks(rows)]
        return np.concatenate(parts) if parts[1:] else parts[0]

    def gibbs(self, v: Any) -> np.ndarray:
        """The visible units after one Gibbs step from `v`, as truth values. `RBM.sample` runs long chains faster."""
        # In NumPy, on the attributes where they lie: one step is over before they could be copied for a kernel.
        if not hasattr(self, "random_state_"):
            check_is_fitted(self)
            self.random_state_ = check_random_state(self.random_state)
        rows, weights = v.tocsr() if hasattr(v, "tocsr") else np.asarray(v), self.components_
        if rows.dtype.kind not in "biuf":
            rows = check_array(rows, ensure_2d=False)
        if rows.shape[-1:] != weights.shape[1:]:
            raise ValueError(f"v has shape {rows.shape}, but there are {weights.shape[1]} visible units.")
        hidden = self._drawn(_clipped(rows, "v", stacklevel=3).dot(weights.T), self.intercept_hidden_)
        return self._drawn(hidden.dot(weights), self.intercept_visible_)

    def score_samples(self, X: Any) -> np.ndarray:
        """The pseudo-likelihood of each row of `X`, from one unit drawn at random.

        `manyfit.RBM.log_likelihood` is the true one.
        """
        check_is_fitted(self)
        return self._pseudo_likelihood(self._rows(X), self.random_state)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _drawn(self, sums: np.ndarray, biases: np.ndarray) -> np.ndarray:
        """A unit is on if u < 1 / (1 + e⁻ˢ). It works in `sums`."""
        np.subtract(-biases, sums, out=sums)
        np.exp(np.minimum(sums, _LARGEST_EXPONENT, out=sums), out=sums)
        sums += 1
        return self.random_state_.random_sample(sums.shape) < np.reciprocal(sums, out=sums)

    def _pseudo_likelihood(self, rows: Any, random_state: Any) -> np.ndarray:
        machine, random, gaps = self._machine(), check_random_state(random_state), []
        for block in _blocks(rows):
            places, flipped = (np.arange(len(block)), random.randint(0, block.shape[1], len(block))), block.copy()
            flipped[places] = 1 - block[places]
            gaps.append(machine.free_energy(flipped) - machine.free_energy(block))
        return rows.shape[1] * special.log_expit(np.concatenate(gaps))

    def _rows(self, X: Any, *, reset: bool = False) -> Any:
        types = np.float64, np.float32
        rows = validate_data(self, X, accept_sparse="csr", reset=reset, dtype=types, ensure_all_finite=False)
        return _clipped(rows, "X", stacklevel=4)

    def _start(self, rows: Any) -> None:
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
