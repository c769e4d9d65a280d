"""Learning curves of many models at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .figure import new_figure


def plot_losses(curves: Mapping[str, np.ndarray], ax: Any = None) -> Any:
    """Each curve is `(nets, epochs)`, NaN after a net has stopped. Without `ax`, pyplot opens a figure."""
    if ax is None:
        new_figure()  # says what to install
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    is_positive = True
    for name, losses in curves.items():
        epochs = np.flatnonzero(np.isfinite(losses).any(axis=0))
        if not epochs.size:
            continue
        known = np.where(np.isfinite(losses[:, epochs]), losses[:, epochs], np.nan)
        low, median, high = np.nanpercentile(known, [10, 50, 90], axis=0)
        (line,) = ax.plot(epochs, median, label=name, marker="." if epochs.size == 1 else None)
        if len(losses) > 1:
            ax.fill_between(epochs, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
            ax.set_ylabel("loss (median and middle 80%)")
        else:
            ax.set_ylabel("loss")
        is_positive &= bool((median > 0).all())
    ax.set_xlabel("epoch")
    if ax.lines:
        ax.set_yscale("log" if is_positive else "linear")
        ax.legend()
    return ax
