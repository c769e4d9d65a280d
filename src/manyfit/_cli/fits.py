"""`manyfit circle` and `manyfit fit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
import typer

from . import stacks
from .common import (
    DeviceOption,
    Format,
    FormatOption,
    OutputOption,
    TableOrArray,
    check_outputs,
    load_array,
    load_table,
    output_kind,
    parse_axes,
    say,
    write_result,
)
from .model import Model
from .points import Each, Picker
from .settings import kept_columns, kept_rows

if TYPE_CHECKING:
    from .._files.arrays import ArrayFile
    from .._fit import FitResult


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


Text = str | None
Texts = list[str] | None
ByOption = Annotated[Texts, _option("--by", "COL", "One fit for each label in this column. May be repeated.")]
EachOption = Annotated[Each | None, typer.Option("--each", help="For a wide table, with a fit in each of these.")]
KeepOption = Annotated[Texts, _option("--keep", "COL=LOW:HIGH", "Use only the rows in this range. May be repeated.")]
SigmaOption = Annotated[Text, _option("--sigma", "COL", "Each point's standard deviation.")]
LossOption = Annotated[Text, _option("--loss", "LOSS", "Against outliers: huber, soft_l1, cauchy or arctan.")]
ScaleOption = Annotated[float | None, _option("--f-scale", "S", "The residual at which --loss sets in.")]
StartsOption = Annotated[int | None, _option("--starts", "N", "Try this many starts for each fit, and keep the best.")]
PlotOption = Annotated[Path | None, _option("--plot", "PNG", "Draw the data and the fits.")]


class _Outputs(NamedTuple):
    path: Path | None
    format: Format | None
    plot: Path | None

    def check(self, inputs: list[Any], has_maps: bool) -> None:
        output_kind(self.path, self.format, allows_maps=has_maps)
        check_outputs(inputs, self.path, self.plot)
        if self.plot is not None:
            from .._plots.figure import image_format

            image_format(self.plot)

    def write_table(self, fit: FitResult, figure: Any, keys: list[str]) -> None:
        frame = fit.to_frame()
        if clashes := [name for name in keys if name in frame.columns]:
            raise ValueError(
                f"the column {clashes[0]!r} labels the fits, but a result column has its name. Rename one."
            )
        write_result(frame.rename_axis(keys).reset_index() if keys else frame, self.path, self.format)
        self._finish(fit, figure)

    def write_maps(self, fit: FitResult, origin: ArrayFile, axes: tuple[int, ...]) -> None:
        from .._files.maps import MAP_KINDS, write_maps

        kept, figure = [axis for axis in range(origin.values.ndim) if axis not in axes], None
        maps = {name: np.asarray(fit[name]) for name in fit.names}
        if self.plot is not None:
            from .._plots.maps import draw_maps

            plane = [kept.index(axis) for axis in origin.space if axis in kept][:2]
            plane = plane if len(plane) == 2 else list(range(len(kept)))[-2:]
            figure = draw_maps(maps, np.asarray(fit.success), tuple(plane))
        if self.path is None or output_kind(self.path, self.format, allows_maps=True) not in MAP_KINDS:
            self.write_table(fit, figure, [f"axis{axis}" for axis in kept])
            return
        maps |= {f"{name}_stderr": fit.stderr[..., place] for place, name in enumerate(fit.names)}
        maps |= {name: np.asarray(getattr(fit, name)) for name in ("chi2", "n_points", "dof", "n_iter", "status")}
        for note in write_maps(self.path, maps, origin, axes):
            say(note)
        self._finish(fit, figure)

    def _finish(self, fit: FitResult, figure: Any) -> None:
        if self.plot is not None:
            from .._plots.figure import save_figure

            save_figure(figure, self.plot)
        if not np.any(fit.success):
            raise typer.Exit(1)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(file: Path, what: str, **options: Any) -> None:
    for name in _given(**options):
        raise ValueError(f"--{name} has no use with {file}, which is {what}. Leave it out.")


def circle(
    file: TableOrArray,
    x: Annotated[Text, _option("--x", "COL", "Default: the column named x.")] = None,
    y: Annotated[Text, _option("--y", "COL", "Default: the column named y.")] = None,
    by: ByOption = None,
    each: EachOption = None,
    keep: KeepOption = None,
    sigma: SigmaOption = None,
    loss: LossOption = None,
    f_scale: ScaleOption = None,
    starts: StartsOption = None,
    plot: PlotOption = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Fit a circle to points, or one to each group of points.

    An array file has shape (n, 2), or (..., n, 2) for many circles.

    \b
    Examples:
      manyfit circle coins.csv --by coin --plot coins.png
      manyfit circle tree.laz --keep z=1.25:1.35 --loss cauchy --f-scale 0.01
    """
    from .._files.arrays import is_array
    from .._fit import fit_circle

    outputs, options = _Outputs(output, format, plot), _given(loss=loss, f_scale=f_scale, starts=starts, device=device)
    outputs.check([file], is_array(file))
    if is_array(file):
        _refuse(file, "an array", x=x, y=y, by=by, each=each, keep=keep, sigma=sigma)
        origin = load_array(file)
        result = fit_circle(origin.values, **options)
        outputs.write_maps(result, origin, tuple(range(np.ndim(result.status), origin.values.ndim)))
        return
    table = load_table(file, is_grouped=bool(by) or each is Each.row)
    points = Picker(kept_rows(table, keep), by, sigma, each).circles(x, y, kept_columns(table, keep))
    xy, figure = np.column_stack(list(points.x.values())), None
    result = fit_circle(xy, sigma=points.sigma, groups=points.keys, **options)
    if plot is not None:
        from .._fit.results.plotting import draw_circles

        figure = draw_circles(result, xy, points.keys, points.titles)
    outputs.write_table(result, figure, [] if points.keys is None else list(points.keys))


def fit(
    file: TableOrArray,
    model: Annotated[
        str, _option("--model", "FORMULA", "Names that are columns are predictors. Or a name in manyfit.models.")
    ],
    x: Annotated[
        Texts,
        _option(
            "--x",
            "[NAME=]X",
            "The column that the formula calls x, or NAME. For an array: "
            "values like 0,1,2.5, a start and step like 0:0.1, or a file.",
        ),
    ] = None,
    y: Annotated[Text, _option("--y", "COL", "Default: the column named y, or else the only one left.")] = None,
    by: ByOption = None,
    each: EachOption = None,
    keep: KeepOption = None,
    sigma: SigmaOption = None,
    axis: Annotated[
        Text, _option("--axis", "AXES", "Of an array's points. Default: time, a TIFF's frames, or the last.")
    ] = None,
    where: Annotated[Path | None, _option("--where", "FILE", "An array that is zero where no fit is wanted.")] = None,
    start: Annotated[
        Texts, _option("--start", "NAME=VALUE", "Default: 1, or the model's guess. May be repeated.")
    ] = None,
    bound: Annotated[Texts, _option("--bound", "NAME=LOW:HIGH", "Either end may be left out. May be repeated.")] = None,
    fix: Annotated[Texts, _option("--fix", "NAME=VALUE", "Hold a parameter. May be repeated.")] = None,
    loss: Annotated[Text, _option("--loss", "LOSS", "huber, soft_l1, cauchy or arctan; poisson for counts.")] = None,
    f_scale: ScaleOption = None,
    starts: StartsOption = None,
    plot: PlotOption = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Fit a curve to a table, to each group of rows, or to each pixel of a stack.

    \b
    Examples:
      manyfit fit decays.csv --model "a*exp(-k*t) + c" --y counts --by sample --start a=100
      manyfit fit plate.xlsx --model logistic4 --x dose --each column --fix bottom=0
      manyfit fit stack.tif --model "a*exp(-k*x)" --x 0:0.1 -o maps.tif --plot maps.png
    """
    from .._files.arrays import is_array
    from .._files.maps import check_maps

    outputs, options = _Outputs(output, format, plot), _given(loss=loss, f_scale=f_scale, starts=starts, device=device)
    curve, settings = Model(model), (start, bound, fix)
    sources = curve.sources(x)
    if is_array(file):
        _refuse(file, "an array", y=y, by=by, each=each, keep=keep, sigma=sigma)
        outputs.check([file, where, *stacks.files_among(list(sources.values()))], True)
        origin = load_array(file)
        shape = origin.values.shape
        axes = stacks.point_axes(
            parse_axes(axis) if axis else (-2, -1) if curve.is_image else (origin.series_axis,), shape
        )
        batch = tuple(n for place, n in enumerate(shape) if place not in axes)
        if output is not None:
            check_maps(output, batch)
        options |= {"axis": axes, "where": where and stacks.mask(where, origin, axes)}
        if not (axis or curve.is_image) and len(origin.axes.replace("YX", "")) > 1:
            say(f"the axes are {origin.axes}, and the points lie along {origin.axes[axes[0]]}. --axis names another.")
        result = curve.fit(stacks.predictors(curve.names, sources, origin, axes), origin.values, settings, **options)
        outputs.write_maps(result, origin, axes)
        return
    _refuse(file, "a table", axis=axis, where=where)
    outputs.check([file], False)
    if plot is not None and curve.is_image:
        raise ValueError(f"--plot cannot draw {model} for a table. Leave it out.")
    table = load_table(file, is_wide=each is Each.row, is_grouped=bool(by) or each is Each.row)
    points = Picker(kept_rows(table, keep), by, sigma, each).curves(curve.names, sources, y)
    result, figure = curve.fit(points.x, points.y, settings, sigma=points.sigma, groups=points.keys, **options), None
    if plot is not None and points.y is not None:
        from .._fit.results.plotting import draw_curves

        figure = draw_curves(result, curve.as_x(points.x), points.y, points.keys, points.titles)
    outputs.write_table(result, figure, [] if points.keys is None else list(points.keys))


def register(app: typer.Typer) -> None:
    app.command()(circle)
    app.command()(fit)
