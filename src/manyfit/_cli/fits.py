"""`manyfit circle` and `manyfit fit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from .._files.arrays import is_array, read_array
from .._files.dialect import Dialect
from .._files.maps import check_maps
from . import precision, stacks
from .common import load_table, map_files, say
from .options import (
    DeviceOption,
    Each,
    FormatOption,
    OutputOption,
    Precision,
    TableOrArray,
    Text,
    Texts,
    number,
    option,
)
from .outputs import Outputs
from .table_options import reads_table

ByOption = Annotated[Texts, option("--by", "COL", "One fit for each label in this column. May be repeated.")]
EachOption = Annotated[Each | None, typer.Option("--each", help="For a wide table, with a fit in each of these.")]
KeepOption = Annotated[Texts, option("--keep", "COL=LOW:HIGH", "Use only the rows in this range. May be repeated.")]
SigmaOption = Annotated[Text, option("--sigma", "COL", "Each point's standard deviation.")]
LossOption = Annotated[Text, option("--loss", "LOSS", "Against outliers: huber, soft_l1, cauchy, arctan or tukey.")]
ScaleOption = Annotated[float | None, option("--f-scale", "S", "The residual at which --loss sets in.")]
StartsOption = Annotated[int | None, option("--starts", "N", "Try this many starts for each fit, and keep the best.")]
PlotOption = Annotated[Path | None, option("--plot", "PNG", "Draw the data and the fits.")]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(file: Path, what: str, **options: Any) -> None:
    for name in _given(**options):
        raise ValueError(f"--{name.replace('_', '-')} has no use with {file}, which is {what}. Leave it out.")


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

    options = _given(loss=loss, f_scale=f_scale, starts=starts, device=device) | precision.for_fit(device)
    (outputs := Outputs(output, format, plot, [file])).check(is_array(file))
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
        str,
        option(
            "--model",
            "FORMULA",
            "Its names that are columns are predictors. Or my.py:function, or a name in manyfit.models.",
        ),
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
    y: Annotated[
        Texts,
        option(
            "--y",
            "COL",
            "Default: the column named y, or else the only one left. "
            "With --each column, it may be FIRST:LAST, and be repeated.",
        ),
    ] = None,
    by: ByOption = None,
    each: EachOption = None,
    keep: KeepOption = None,
    sigma: Annotated[
        Text, option("--sigma", "COL", "Each point's standard deviation: a column, a number, or an array's map.")
    ] = None,
    time_format: Annotated[
        Text, option("--time-format", "FORMAT", 'Of a predictor that holds dates or times, as in "%d.%m.%Y %H:%M".')
    ] = None,
    absolute_sigma: Annotated[
        bool, option("--absolute-sigma", None, "Take the errors from --sigma, not from the scatter.")
    ] = False,
    axis: Annotated[
        Text, option("--axis", "AXES", "Of an array's points. Default: time, a TIFF's frames, or the last.")
    ] = None,
    where: Annotated[Path | None, option("--where", "FILE", "An array that is zero where no fit is wanted.")] = None,
    start: Annotated[
        Texts, option("--start", "NAME=VALUE", "A number or a map. Default: 1, or the model's guess. May be repeated.")
    ] = None,
    bound: Annotated[Texts, option("--bound", "NAME=LOW:HIGH", "Either end may be left out. May be repeated.")] = None,
    fix: Annotated[
        Texts, option("--fix", "NAME=VALUE", "Hold a parameter at a number or a map. May be repeated.")
    ] = None,
    tie: Annotated[
        Texts, option("--tie", "NAME=FORMULA", "Make a parameter follow others, as in a=2*b. May be repeated.")
    ] = None,
    share: Annotated[Texts, option("--share", "NAME", "It has one value for all the fits. May be repeated.")] = None,
    prior: Annotated[
        Texts, option("--prior", "NAME=MEAN+-SD", "A Gaussian prior; needs --sigma or --loss poisson. May be repeated.")
    ] = None,
    derive: Annotated[
        Texts, option("--derive", "NAME=FORMULA", "Add a quantity and its error, as in tau=1/k. May be repeated.")
    ] = None,
    loss: Annotated[
        Text,
        option("--loss", "LOSS", "huber, soft_l1, cauchy, arctan or tukey; poisson for counts; rician for magnitudes."),
    ] = None,
    f_scale: ScaleOption = None,
    starts: StartsOption = None,
    dtype: Annotated[
        Precision | None, option("--dtype", None, "Default: float32 if all the data are, else float64.")
    ] = None,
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
      manyfit fit plate.csv --model "a*exp(-k*t)" --each column --share k --derive area=a/k
      manyfit fit stack.tif --model "a*exp(-k*x)" --x 0:0.1 -o maps.tif --plot maps.png
      manyfit fit dwi.nii.gz --model my.py:adc --x dwi.bval --keep x=200: -o "maps/{name}.nii.gz"
    """
    from .._fit.results.plotting import draw_curves
    from .model import Model
    from .parameters import Settings, derived

    if absolute_sigma and sigma is None:
        raise ValueError("--absolute-sigma needs --sigma.")
    if loss == "rician" and sigma is None:
        raise ValueError("--loss rician needs --sigma, the noise of each channel.")
    if prior and sigma is None and loss != "poisson":
        raise ValueError("--prior is weighed against the data's noise. Pass --sigma, or for counts --loss poisson.")
    options = _given(loss=loss, f_scale=f_scale, starts=starts, device=device, dtype=dtype and dtype.value)
    options |= {"absolute_sigma": absolute_sigma} | ({} if dtype else precision.for_fit(device))
    curve, settings = Model(model), Settings(start, bound, fix, tie, share, prior, derive)
    sources = curve.sources(x)
    if is_array(file):
        _refuse(file, "an array", y=y, by=by, each=each, time_format=time_format)
        files = filter(stacks.is_file, [*sources.values(), *settings.values(), sigma or ""])
        (outputs := Outputs(output, format, plot, [file, where, curve.file, *files])).check(True)
        if not any(map(stacks.is_table, sources.values())):
            dialect.refuse(file, "an array")
        origin = read_array(file)
        shape = origin.values.shape
        axes = stacks.point_axes(axis, (-2, -1) if curve.is_image else (origin.series_axis,), shape)
        if not (axis or curve.is_image) and len(origin.axes.replace("YX", "")) > 1:
            say(f"the axes are {origin.axes}, and the points lie along {origin.axes[axes[0]]}. --axis names another.")
        predictors = stacks.predictors(curve.names, sources, origin, axes, dialect)
        names = curve.parameters(list(predictors), settings.started())
        formulas = settings.formulas(names)
        if output is not None:
            check_maps(output, tuple(n for place, n in enumerate(shape) if place not in axes))
            map_files(output, [*names, *formulas], outputs.inputs)
        cut = stacks.kept_points(keep, predictors, curve.predictor, axes)
        options |= settings.arguments(names, lambda text, flag: stacks.number_or_map(text, flag, origin, axes))
        options |= {"axis": axes, "where": where and stacks.mask(where, origin, axes)}
        options |= {} if sigma is None else {"sigma": cut(stacks.noise(sigma, origin, axes))}
        result = curve.fit({name: cut(each) for name, each in predictors.items()}, cut(origin.values), **options)
        outputs.write_maps(result, origin, axes, derived(result, formulas))
        return
    _refuse(file, "a table", axis=axis, where=where)
    (outputs := Outputs(output, format, plot, [file, curve.file])).check(False)
    if plot is not None and curve.is_image:
        raise ValueError(f"--plot cannot draw {model} for a table. Leave it out.")
    from .points import Picker  # with pandas

    table = load_table(file, dialect, is_wide=each is Each.row, is_grouped=bool(by) or each is Each.row)
    if curve.argument != "x" and not sources and each is not Each.row and (column := table.find(curve.argument)):
        sources = {"x": column}
    points = Picker(table, keep, by, sigma, each, time_format).curves(curve.names, sources, y or [], settings.stated())
    names = curve.parameters(list(points.x), settings.started())
    formulas = settings.formulas(names)
    options |= settings.arguments(names, number)
    result, figure = curve.fit(points.x, points.y, sigma=points.sigma, groups=points.keys, **options), None
    if plot is not None and points.y is not None:
        with curve.running():
            figure = draw_curves(result, curve.as_x(points.x), points.y, points.keys, points.titles)
    outputs.write_table(result, figure, [] if points.keys is None else list(points.keys), derived(result, formulas))
