"""`manyfit shape`."""

from enum import StrEnum
from typing import Annotated, Any

import numpy as np
import typer

from .._files.arrays import is_array, read_array
from .._files.dialect import Dialect
from . import precision
from .common import load_table
from .fits import (
    ByOption,
    KeepOption,
    LossOption,
    PlotOption,
    ScaleOption,
    SigmaOption,
    StartsOption,
    _given,
    _refuse,
)
from .options import (
    DeviceOption,
    FormatOption,
    OutputOption,
    TableOrArray,
    Text,
    Texts,
    assignments,
    interval,
    number,
    option,
)
from .outputs import Outputs
from .table_options import reads_table


class Shape(StrEnum):
    line = "line"
    plane = "plane"
    circle = "circle"
    ellipse = "ellipse"
    sphere = "sphere"
    circle3d = "circle3d"
    cylinder = "cylinder"
    cone = "cone"


def _options(kind: Shape, method: Text, bound: Texts, fix: Texts) -> dict[str, Any]:
    """Those that not every shape's function takes."""
    if (bound or fix) and kind in (Shape.line, Shape.plane, Shape.circle3d):
        raise ValueError(f"--{'fix' if fix else 'bound'} has no use with a {kind}. Leave it out.")
    return _given(
        method=method and method.replace("-", "_"),
        bounds={name: interval(text, "--bound") for name, text in assignments(bound, "--bound", "r=0:5")} or None,
        fixed={name: number(text, "--fix") for name, text in assignments(fix, "--fix", "r=2.5")} or None,
    )


@reads_table
def shape(
    dialect: Dialect,
    kind: Annotated[Shape, typer.Argument(metavar="SHAPE", help=", ".join(Shape) + ".", case_sensitive=False)],
    file: TableOrArray,
    x: Annotated[Text, option("--x", "COL", "Default: the column named x.")] = None,
    y: Annotated[Text, option("--y", "COL", "Default: the column named y.")] = None,
    z: Annotated[
        Text, option("--z", "COL", "Default: the column named z. A line has none if --x and --y are given.")
    ] = None,
    by: ByOption = None,
    keep: KeepOption = None,
    method: Annotated[
        Text, option("--method", "M", "minimum_zone for a circle, plane or 2-D line; inscribed or circumscribed.")
    ] = None,
    sigma: SigmaOption = None,
    bound: Annotated[Texts, option("--bound", "NAME=LOW:HIGH", "Either end may be left out. May be repeated.")] = None,
    fix: Annotated[Texts, option("--fix", "NAME=VALUE", "Hold a parameter, such as r. May be repeated.")] = None,
    loss: LossOption = None,
    f_scale: ScaleOption = None,
    starts: StartsOption = None,
    tolerance: Annotated[
        float | None, option("--tolerance", "T", "Add the share of points within T, and of the turn that they cover.")
    ] = None,
    plot: PlotOption = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Fit a shape to points, or one to each group of points, and give its error of form.

    An array file has shape (n, 2 or 3), or (..., n, 2 or 3) for many shapes.

    \b
    Examples:
      manyfit shape cylinder bores.csv --by bore --plot bores.png
      manyfit shape plane face.xlsx --method minimum_zone
      manyfit shape cylinder tree.laz --keep z=1:1.6 --loss tukey --f-scale 0.02 --tolerance 0.02
    """
    from .. import _fit
    from .._fit.results.plotting import draw_shapes

    function = getattr(_fit, "fit_circle_3d" if kind is Shape.circle3d else f"fit_{kind}")
    options = _options(kind, method, bound, fix) | _given(loss=loss, f_scale=f_scale, starts=starts, device=device)
    options |= precision.for_fit(device)
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"--tolerance is {tolerance:g}; give a distance, in the points' units.")
    (outputs := Outputs(output, format, plot, [file])).check(is_array(file))
    keys, titles = None, tuple("xyz")
    if is_array(file):
        _refuse(file, "an array", x=x, y=y, z=z, by=by, keep=keep, sigma=sigma)
        dialect.refuse(file, "an array")
        points = (origin := read_array(file)).values
    else:
        from .points import Picker  # with pandas

        picker = Picker(load_table(file, dialect, is_grouped=bool(by)), keep, by, sigma, None)
        if kind in (Shape.circle, Shape.ellipse):
            if z:
                raise ValueError(f"--z has no use with {kind}, which lies in the plane of --x and --y. See circle3d.")
            picked = picker.circles(x, y, kind, has_pairs=False)
        elif kind is Shape.line:
            picked = picker.lines(x, y, z, must_be_flat=options.get("method") == "minimum_zone")
        else:
            picked = picker.coordinates({"x": x, "y": y, "z": z})
        points, keys, titles = np.column_stack(list(picked.x.values())), picked.keys, picked.titles
        options["sigma"] = picked.sigma
    fit = function(points, groups=keys, **options)
    more = {"form_error": fit.form_error(points, keys)}
    if tolerance is not None:
        more |= _given(**fit.support(points, tolerance, keys)._asdict())
    figure = None
    if plot is not None and not (is_array(file) and np.ndim(fit.status)):
        figure = fit.plot(points) if is_array(file) else draw_shapes(fit, points, keys, titles)
    if is_array(file):
        outputs.write_maps(fit, origin, tuple(range(np.ndim(fit.status), points.ndim)), more, figure)
    else:
        outputs.write_table(fit, figure, [] if keys is None else list(keys), more)
