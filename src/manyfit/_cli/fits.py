"""`manyfit circle` and `manyfit fit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from .common import DeviceOption, FileArgument, Format, FormatOption, OutputOption, load_table, say, write_result

if TYPE_CHECKING:
    from .._files.tables import Table
    from .._fit import FitResult


def _column(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="COL", help=help)


ByOption = Annotated[list[str] | None, _column("--by", "One fit for each label in this column. May be repeated.")]
SigmaOption = Annotated[str | None, _column("--sigma", "Each point's standard deviation.")]
PlotOption = Annotated[Path | None, typer.Option("--plot", metavar="PNG", help="Draw the data and the fits.")]


class _Groups:
    """The --by columns. Labels stay as typed, but a column of numbers sorts as numbers."""

    def __init__(self, table: Table, by: list[str] | None) -> None:
        import pandas as pd

        self.names = list(dict.fromkeys(table.column(name, "--by") for name in by or []))
        keys = {}
        for name in self.names:
            labels = table.labels(name)
            order = np.sort(pd.unique(labels))
            as_numbers = pd.to_numeric(order, errors="coerce")
            keys[name] = pd.Categorical(
                labels, order if np.isnan(as_numbers).any() else order[np.argsort(as_numbers, kind="stable")]
            )
        self.keys = pd.DataFrame(keys) if keys else None


def _open(file: Path, output: Path | None, plot: Path | None) -> Table:
    if plot is not None:
        from .._plots.figure import image_format

        image_format(plot)
    return load_table(file, output, plot)


def _free_numbers(table: Table, taken: list[str | None]) -> list[str]:
    return [name for name in table.numeric_names() if name not in taken]


def _note_gaps(table: Table, columns: list[np.ndarray | None]) -> None:
    gaps = np.flatnonzero(np.isnan([column for column in columns if column is not None]).any(axis=0))
    if gaps.size:
        lines = ", ".join(str(table.line(row)) for row in gaps[:5]) + ", …" * (gaps.size > 5)
        say(f"left out {gaps.size} row{'s' * (gaps.size > 1)} with a missing value (line {lines}).")


def _finish(fit: FitResult, groups: _Groups, output: Path | None, format: Format | None) -> None:
    frame = fit.to_frame()
    if clashes := [name for name in groups.names if name in frame.columns]:
        raise ValueError(f"--by column {clashes[0]!r} has the name of a result column. Rename one of them.")
    write_result(frame.reset_index(drop=not groups.names), output, format)
    if not np.any(fit.success):
        raise typer.Exit(1)


def _circle_columns(table: Table, x: str | None, y: str | None, taken: list[str | None]) -> list[str]:
    named = [table.column(name, f"--{axis}") if name else table.find(axis) for axis, name in (("x", x), ("y", y))]
    free = _free_numbers(table, [*taken, *named])
    if None in named:
        if len(free) != named.count(None):
            raise ValueError(
                f"name the coordinates with --x and --y. The columns of {table.source} are {', '.join(table.names)}."
            )
        named = [name or free.pop(0) for name in named]
        say(f"x is column {named[0]!r}, and y is column {named[1]!r}.")
    if named[0] == named[1]:
        raise ValueError(f"x and y are both column {named[0]!r}. Name them with --x and --y.")
    return [str(name) for name in named]


def circle(
    file: FileArgument,
    x: Annotated[str | None, _column("--x", "Default: the column named x.")] = None,
    y: Annotated[str | None, _column("--y", "Default: the column named y.")] = None,
    by: ByOption = None,
    sigma: SigmaOption = None,
    plot: PlotOption = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Fit a circle to points, or one to each group of points.

    Example: manyfit circle coins.csv --by coin --plot coins.png
    """
    from .._fit import fit_circle

    table = _open(file, output, plot)
    groups, sigma = _Groups(table, by), sigma and table.column(sigma, "--sigma")
    names = _circle_columns(table, x, y, [*groups.names, sigma])
    points, errors = table.matrix(names), table.numbers(sigma) if sigma else None
    _note_gaps(table, [*points.T, errors])
    fit = fit_circle(points, sigma=errors, groups=groups.keys, device=device)
    if plot is not None:
        from .._plots import figure, fits

        figure.save_figure(fits.draw_circles(fit, points, groups.keys, names), plot)
    _finish(fit, groups, output, format)


def _assignments(texts: list[str] | None, flag: str, form: str, names: list[str]) -> dict[str, str]:
    from .._lang.formula import normal_name

    values = {}
    for text in texts or []:
        name, is_split, value = (part.strip() for part in text.partition("="))
        if not is_split:
            raise ValueError(f"{flag} is {text!r}; write it as {form}.")
        if normal_name(name) not in names:
            raise ValueError(f"{flag} names {name!r}, but the parameters are {', '.join(names)}.")
        values[normal_name(name)] = value
    return values


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} has {text!r}, which is not a number. Write it like 1.5 or 2e-3.") from None


def _predictors(table: Table, names: tuple[str, ...], reserved: list[str | None]) -> dict[str, str]:
    """The formula's names that are columns. Case is ignored only if no name matches as it is, since T is not t."""
    from .._lang.formula import normal_name

    columns = {normal_name(name): name for name in table.names if name not in reserved}
    found = {name: table.column(columns[name]) for name in names if name in columns}
    loose = {name: column for name in names if name not in found and (column := table.find(name)) in columns.values()}
    return found | {name: str(column) for name, column in loose.items() if not found or name == "x"}


def fit(
    file: FileArgument,
    model: Annotated[str, typer.Option("--model", metavar="FORMULA", help="Names that are columns are predictors.")],
    x: Annotated[str | None, _column("--x", "The column that the formula calls x, if it has another name.")] = None,
    y: Annotated[str | None, _column("--y", "Default: the column named y, or else the only one left.")] = None,
    by: ByOption = None,
    sigma: SigmaOption = None,
    start: Annotated[
        list[str] | None, typer.Option("--start", metavar="NAME=VALUE", help="Default: 1. May be repeated.")
    ] = None,
    plot: PlotOption = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Fit a curve to a table, or one to each group of rows.

    Example: manyfit fit decays.csv --model "a*exp(-k*t) + c" --y counts --by sample --start a=100
    """
    from .._fit import curve_fit
    from .._lang.formula import parse

    names = parse(model).names
    table = _open(file, output, plot)
    groups, sigma, y = _Groups(table, by), sigma and table.column(sigma, "--sigma"), y and table.column(y, "--y")
    if y and y in names and not (x and y == "x"):
        raise ValueError(f"the formula uses {y!r}, which is the column being fitted. Rename the parameter.")
    predictors = _predictors(table, names, [y, sigma]) | ({"x": table.column(x, "--x")} if x else {})
    free = _free_numbers(table, [*groups.names, sigma, y, *predictors.values()])
    if not y and table.find("y") not in predictors.values() and (y := table.find("y")) in free:
        free.remove(y)
    if "x" in names and not predictors and len(free) == 2 - bool(y):
        predictors = {"x": free.pop(0)}
        say(f"x is column {predictors['x']!r}.")
    listed = f"The columns of {table.source} are {', '.join(table.names)}."
    if not predictors or ("x" in names and "x" not in predictors):
        raise ValueError(f"the formula must name a column, or --x the one that it calls x. {listed}")
    if not y:
        if len(free) != 1:
            raise ValueError(f"name the column to fit with --y. {listed}")
        y = free[0]
    parameters = [name for name in names if name not in predictors]
    starts = {
        name: _number(text, "--start") for name, text in _assignments(start, "--start", "a=1.5", parameters).items()
    }
    columns = {name: table.numbers(column) for name, column in predictors.items()}
    values, errors = table.numbers(y), table.numbers(sigma) if sigma else None
    _note_gaps(table, [*columns.values(), values, errors])
    result = curve_fit(model, columns, values, starts, sigma=errors, groups=groups.keys, device=device)
    if plot is not None:
        from .._plots import figure, fits

        figure.save_figure(
            fits.draw_curves(result, columns, values, groups.keys, (", ".join(predictors.values()), y)), plot
        )
    _finish(result, groups, output, format)


def register(app: typer.Typer) -> None:
    app.command()(circle)
    app.command()(fit)
