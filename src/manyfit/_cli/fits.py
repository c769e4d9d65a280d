"""`manyfit circle` and `manyfit fit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
import typer

from .._files.arrays import ArrayFile, is_array, read_array
from .._files.dialect import Dialect
from .._files.maps import MAP_KINDS, check_maps, write_maps
from .._plots.figure import image_format, save_figure
from .._plots.maps import draw_maps
from . import stacks
from .common import check_outputs, load_table, output_kind, say, write_result
from .options import DeviceOption, Each, Format, FormatOption, OutputOption, TableOrArray, Text, Texts, option
from .table_options import reads_table

if TYPE_CHECKING:
    from .._fit import FitResult

Maps = dict[str, Any]  # further results, with a value for each fit
ByOption = Annotated[Texts, option("--by", "COL", "One fit for each label in this column. May be repeated.")]
EachOption = Annotated[Each | None, typer.Option("--each", help="For a wide table, with a fit in each of these.")]
KeepOption = Annotated[Texts, option("--keep", "COL=LOW:HIGH", "Use only the rows in this range. May be repeated.")]
SigmaOption = Annotated[Text, option("--sigma", "COL", "Each point's standard deviation.")]
LossOption = Annotated[Text, option("--loss", "LOSS", "Against outliers: huber, soft_l1, cauchy, arctan or tukey.")]
ScaleOption = Annotated[float | None, option("--f-scale", "S", "The residual at which --loss sets in.")]
StartsOption = Annotated[int | None, option("--starts", "N", "Try this many starts for each fit, and keep the best.")]
PlotOption = Annotated[Path | None, option("--plot", "PNG", "Draw the data and the fits.")]


class _Outputs(NamedTuple):
    path: Path | None
    format: Format | None
    plot: Path | None

    def check(self, inputs: list[Any], has_maps: bool) -> None:
        output_kind(self.path, self.format, allows_maps=has_maps)
        check_outputs(inputs, self.path, self.plot)
        if self.plot is not None:
            image_format(self.plot)

    def write_table(self, fit: FitResult, figure: Any, keys: list[str], more: Maps | None = None) -> None:
        frame = fit.to_frame().assign(**{name: np.ravel(each) for name, each in (more or {}).items()})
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
        for note in write_maps(self.path, maps, origin, axes):
            say(note)
        self._finish(fit, figure)

    def _finish(self, fit: FitResult, figure: Any) -> None:
        if self.plot is not None:
            save_figure(figure, self.plot)
        if not np.any(fit.success):
            raise typer.Exit(1)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(file: Path, what: str, **options: Any) -> None:
    for name in _given(**options):
        raise ValueError(f"--{name} has no use with {file}, which is {what}. Leave it out.")


@reads_table
def circle(
    dialect: Dialect,
    file: TableOrArray,
    x: Annotated[Text, option("--x", "COL", "Default: the column named x.")] = None,
    y: Annotated[Text, option("--y", "COL", "Default: the column named y.")] = None,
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
    from .._fit import fit_circle
    from .._fit.results.plotting import draw_circles

    outputs, options = _Outputs(output, format, plot), _given(loss=loss, f_scale=f_scale, starts=starts, device=device)
    outputs.check([file], is_array(file))
    if is_array(file):
        _refuse(file, "an array", x=x, y=y, by=by, each=each, keep=keep, sigma=sigma)
        dialect.refuse(file, "an array")
        origin = read_array(file)
        result = fit_circle(origin.values, **options)
        outputs.write_maps(result, origin, tuple(range(np.ndim(result.status), origin.values.ndim)))
        return
    from .points import Picker  # with pandas

    table = load_table(file, dialect, is_grouped=bool(by) or each is Each.row)
    points = Picker(table, keep, by, sigma, each).circles(x, y)
    xy, figure = np.column_stack(list(points.x.values())), None
    result = fit_circle(xy, sigma=points.sigma, groups=points.keys, **options)
    if plot is not None:
        figure = draw_circles(result, xy, points.keys, points.titles)
    outputs.write_table(result, figure, [] if points.keys is None else list(points.keys))


@reads_table
def fit(
    dialect: Dialect,
    file: TableOrArray,
    model: Annotated[
        str, option("--model", "FORMULA", "Names that are columns are predictors. Or a name in manyfit.models.")
    ],
    x: Annotated[
        Texts,
        option(
            "--x",
            "[NAME=]X",
            "The column that the formula calls x, or NAME. For an array: "
            "values like 0,1,2.5, a start and step like 0:0.1, or a file.",
        ),
    ] = None,
    y: Annotated[Text, option("--y", "COL", "Default: the column named y, or else the only one left.")] = None,
    by: ByOption = None,
    each: EachOption = None,
    keep: KeepOption = None,
    sigma: SigmaOption = None,
    axis: Annotated[
        Text, option("--axis", "AXES", "Of an array's points. Default: time, a TIFF's frames, or the last.")
    ] = None,
    where: Annotated[Path | None, option("--where", "FILE", "An array that is zero where no fit is wanted.")] = None,
    start: Annotated[
        Texts, option("--start", "NAME=VALUE", "Default: 1, or the model's guess. May be repeated.")
    ] = None,
    bound: Annotated[Texts, option("--bound", "NAME=LOW:HIGH", "Either end may be left out. May be repeated.")] = None,
    fix: Annotated[Texts, option("--fix", "NAME=VALUE", "Hold a parameter. May be repeated.")] = None,
    loss: Annotated[
        Text, option("--loss", "LOSS", "huber, soft_l1, cauchy, arctan or tukey; poisson for counts.")
    ] = None,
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
    from .._fit.results.plotting import draw_curves
    from .model import Model

    outputs, options = _Outputs(output, format, plot), _given(loss=loss, f_scale=f_scale, starts=starts, device=device)
    curve, settings = Model(model), (start, bound, fix)
    sources = curve.sources(x)
    if is_array(file):
        _refuse(file, "an array", y=y, by=by, each=each, keep=keep, sigma=sigma)
        outputs.check([file, where, *filter(stacks.is_file, sources.values())], True)
        if not any(map(stacks.is_table, sources.values())):
            dialect.refuse(file, "an array")
        origin = read_array(file)
        shape = origin.values.shape
        axes = stacks.point_axes(axis, (-2, -1) if curve.is_image else (origin.series_axis,), shape)
        if output is not None:
            check_maps(output, tuple(n for place, n in enumerate(shape) if place not in axes))
        options |= {"axis": axes, "where": where and stacks.mask(where, origin, axes)}
        if not (axis or curve.is_image) and len(origin.axes.replace("YX", "")) > 1:
            say(f"the axes are {origin.axes}, and the points lie along {origin.axes[axes[0]]}. --axis names another.")
        result = curve.fit(
            stacks.predictors(curve.names, sources, origin, axes, dialect), origin.values, settings, **options
        )
        outputs.write_maps(result, origin, axes)
        return
    _refuse(file, "a table", axis=axis, where=where)
    outputs.check([file], False)
    if plot is not None and curve.is_image:
        raise ValueError(f"--plot cannot draw {model} for a table. Leave it out.")
    from .points import Picker  # with pandas

    table = load_table(file, dialect, is_wide=each is Each.row, is_grouped=bool(by) or each is Each.row)
    points = Picker(table, keep, by, sigma, each).curves(curve.names, sources, y)
    result, figure = curve.fit(points.x, points.y, settings, sigma=points.sigma, groups=points.keys, **options), None
    if plot is not None and points.y is not None:
        figure = draw_curves(result, curve.as_x(points.x), points.y, points.keys, points.titles)
    outputs.write_table(result, figure, [] if points.keys is None else list(points.keys))
