"""What a fit reports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._status import Status


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The course of one call of `Population.fit`, as NumPy arrays."""

    train_loss: np.ndarray
    """`(size, epochs)`: the mean loss of the rows as each was met during the epoch. NaN after a net has stopped."""
    validation_loss: np.ndarray
    """`(size, epochs)`: the mean loss at the end of each epoch. NaN after a stop, and without validation data."""
    best_epoch: np.ndarray
    """The epoch, from 0, whose weights each net ended with; -1 if there is none."""
    status: np.ndarray
    """`Status.CONVERGED` for a net that stopped early, `MAX_ITER` at the epoch limit, `NOT_FINITE` if it diverged."""

    def __repr__(self) -> str:
        nets, epochs = self.train_loss.shape
        endings = {Status.CONVERGED: "stopped early", Status.MAX_ITER: "ran to the end", Status.NOT_FINITE: "diverged"}
        counts = {text: np.count_nonzero(self.status == status) for status, text in endings.items()}
        parts = [", ".join(f"{count:,} {text}" for text, count in counts.items() if count)]
        kept = np.flatnonzero(self.best_epoch >= 0)
        for name, losses in (("training", self.train_loss), ("validation", self.validation_loss)):
            if kept.size and np.isfinite(ends := losses[kept, self.best_epoch[kept]]).all():
                parts.append(f"{name} loss: median {np.median(ends):.4g}, best {ends.min():.4g}")
        extent = f"{nets:,} net{'s' * (nets != 1)} over {epochs:,} epoch{'s' * (epochs != 1)}"
        return f"<History of {extent}: {'; '.join(parts)}>"

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses against the epoch, as the nets' median and spread. Returns the matplotlib axes."""
        from ..._plots.history import plot_losses

        return plot_losses({"training": self.train_loss, "validation": self.validation_loss}, ax)
