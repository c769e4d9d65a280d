"""One posterior's draws, as a histogram of each parameter and a cloud for each pair."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._plots.figure import label, new_figure


def draw_corner(names: Sequence[str], draws: np.ndarray) -> Any:
    """Parameters that do not vary are left out."""
    shown = [j for j in range(len(names)) if np.ptp(draws[:, j]) > 0]
    if not shown:
        raise ValueError("this posterior has no draws that differ, so there is nothing to plot. See its fit.status.")
    side = min(1 + 1.8 * len(shown), 16)
    figure = new_figure(figsize=(side, side))
    grid = figure.subplots(len(shown), len(shown), squeeze=False, sharex="col")
    for row, i in enumerate(shown):
        for column, j in enumerate(shown):
            ax = grid[row, column]
            if column > row:
                ax.remove()
            elif column == row:
                ax.hist(draws[:, j], bins=min(40, 2 + int(len(draws) ** 0.5)))
                ax.set_yticks([])
            else:
                ax.plot(draws[:, j], draws[:, i], ".", markersize=3, alpha=0.5)
                ax.set_ylabel(label(names[i]) if column == 0 else "")
        grid[-1, row].set_xlabel(label(names[i]))
    return figure
