"""A picture of each parameter of a batch of fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._sizes import ceil_div
from .figure import label, new_figure


def draw_maps(maps: Mapping[str, np.ndarray], success: np.ndarray, plane: tuple[int, ...]) -> Any:
    """Images of the two axes `plane`, through the middle of any others. With fewer axes, values by position."""
    columns = min(len(maps), 3)
    rows = ceil_div(len(maps), columns)
    figure = new_figure(figsize=(4.2 * columns, 3.6 * rows))
    cut = tuple(slice(None) if axis in plane else n // 2 for axis, n in enumerate(success.shape))
    for place, (name, values) in enumerate(maps.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=label(name))
        shown = np.where(success[cut], values[cut], np.nan)
        if shown.ndim < 2:
            axes.plot(shown.ravel(), ".")
            axes.set_xlabel("fit")
            continue
        low, high = np.nanpercentile(shown, [1, 99]) if np.isfinite(shown).any() else (0, 1)
        image = axes.imshow(shown, vmin=low, vmax=high, interpolation="nearest")
        figure.colorbar(image, ax=axes, shrink=0.85)
    if success.ndim > 2:
        figure.suptitle(f"slice [{', '.join(str(each) if isinstance(each, int) else ':' for each in cut)}]")
    return figure
