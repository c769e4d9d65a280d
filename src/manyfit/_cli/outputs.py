"""Where the result of a fit goes: a table or maps, and a plot."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import typer

from .._files.arrays import ArrayFile
from .._files.maps import MAP_KINDS
from .._plots.figure import image_format, save_figure
from .._plots.maps import draw_maps
from .common import check_outputs, output_kind, save_maps, write_result
from .options import Format

if TYPE_CHECKING:
    from .._fit import FitResult

Maps = dict[str, Any]  # further results, with a value for each fit


class Outputs(NamedTuple):
    path: Path | None
    format: Format | None
    plot: Path | None
    inputs: Sequence[Path | str | None]

    def check(self, has_maps: bool) -> None:
        output_kind(self.path, self.format, allows_maps=has_maps)
        check_outputs(self.inputs, self.path, self.plot)
        if self.plot is not None:
            image_format(self.plot)

    def write_table(self, fit: FitResult, figure: Any, keys: list[str], more: Maps | None = None) -> None:
        frame = fit.to_frame()
        for name, each in (more or {}).items():
            frame[name] = np.ravel(each)
        if clashes := [name for name in keys if name in frame.columns]:
            raise ValueError(
                f"the column {clashes[0]!r} labels the fits, but a result column has its name. Rename one."
            )
        write_result(frame.rename_axis(keys).reset_index() if keys else frame, self.path, self.format)
        self._finish(fit, figure)

    def write_maps(
        self, fit: FitResult, origin: ArrayFile, axes: tuple[int, ...], more: Maps | None = None, figure: Any = None
    ) -> None:
        kept = [axis for axis in range(origin.values.ndim) if axis not in axes]
        maps = {name: np.asarray(fit[name]) for name in fit.names}
        if self.plot is not None and figure is None:
            plane = [kept.index(axis) for axis in origin.space if axis in kept][:2]
            plane = plane if len(plane) == 2 else list(range(len(kept)))[-2:]
            figure = draw_maps(maps, np.asarray(fit.success), tuple(plane))
        if self.path is None or output_kind(self.path, self.format, allows_maps=True) not in MAP_KINDS:
            self.write_table(fit, figure, [f"axis{axis}" for axis in kept], more)
            return
        maps |= {f"{name}_stderr": fit.stderr[..., place] for place, name in enumerate(fit.names)}
        maps |= {name: np.asarray(getattr(fit, name)) for name in ("chi2", "n_points", "dof", "n_iter", "status")}
        maps |= {name: np.asarray(each) for name, each in (more or {}).items()}
        save_maps(self.path, maps, origin, axes, self.inputs)
        self._finish(fit, figure)

    def _finish(self, fit: FitResult, figure: Any) -> None:
        if self.plot is not None:
            save_figure(figure, self.plot)
        if not np.any(fit.success):
            raise typer.Exit(1)
