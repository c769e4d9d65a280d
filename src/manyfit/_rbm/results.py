"""What `RBM.fit` and `RBM.log_partition` return."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """`reconstruction_error` is (epochs,), or (size, epochs): the mean over rows and units of (v - p(v|h))².

    h is one draw from p(h|v), made just before the row's update. With persistent chains the error is that of every
    eighth batch. It shows that training moves, not that the likelihood rises.
    """

    reconstruction_error: np.ndarray

    def __repr__(self) -> str:
        errors = np.atleast_2d(self.reconstruction_error)
        if not errors.size:
            return "<RBM history: no epochs>"
        first, last = np.median(errors[:, [0, -1]], axis=0)
        what = "reconstruction error" if len(errors) == 1 else f"median reconstruction error of {len(errors)} machines"
        return f"<RBM history: {errors.shape[1]} epoch{'s' * (errors.shape[1] > 1)}, {what} {first:.4g} to {last:.4g}>"

    def plot(self, ax: Any = None) -> Any:
        """Draw the error against the epoch, and return the Matplotlib axes."""
        from .._plots.history import plot_losses

        errors = np.atleast_2d(self.reconstruction_error)
        ax = plot_losses({"reconstruction error": errors}, ax)
        ax.set_ylabel("mean squared error" + ": median and 10% to 90% of the machines" * (len(errors) > 1))
        return ax


@dataclass(frozen=True, eq=False)
class LogPartition:
    """log Z in nats: numbers, or arrays with one for each machine. `method` is "exact", with no error, or "ais"."""

    value: Any
    stderr: Any
    method: str

    def __float__(self) -> float:
        return float(self.value)
