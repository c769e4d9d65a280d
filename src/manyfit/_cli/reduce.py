"""`manyfit reduce`: statistics of a table's columns, rows or groups of rows, or along any axes of an array file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from .._files.arrays import is_array, read_array
from .._files.dialect import Dialect
from .._files.maps import MAP_KINDS
from . import precision
from .common import check_outputs, load_table, number_columns, output_kind, save_maps, say, write_result
from .options import DeviceOption, FormatOption, OutputOption, TableOrArray, Texts, option, parse_axes
from .table_options import reads_table

if TYPE_CHECKING:
    from .._files.tables import Table

_OPS = (
    "sum, mean, var, std, median, quantile, min, max, argmin or argmax; the same after 'nan', to skip missing values; "
    "or summarize."
)


@reads_table
def reduce(
    dialect: Dialect,
    file: TableOrArray,
    op: Annotated[str, option("--op", "OP", _OPS)] = "sum",
    axis: Annotated[
        str, option("--axis", "AXES", "0 for each column, 1 for each row, several as in 0,2, or all.")
    ] = "0",
    columns: Annotated[Texts, option("--column -c", "COL", "May be repeated. Default: all that hold numbers.")] = None,
    by: Annotated[Texts, option("--by", "COL", "One result for each label of this column. May be repeated.")] = None,
    q: Annotated[list[float] | None, option("--q", "Q", "Which quantile, from 0 to 1. May be repeated.")] = None,
    ddof: Annotated[float, option("--ddof", "N", "A variance is divided by the count less this.")] = 0,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Sums, means, medians and extremes of a table or an array file.

    An output named *.npy, *.npz, *.tif or *.nii gets the result as an array. Positions count from 0.

    \b
    Examples:
      manyfit reduce results.csv --op summarize
      manyfit reduce results.csv --op median --by well
      manyfit reduce stack.tif --op max --axis 0 -o brightest.tif
    """
    from .. import _reduce
    from .._reduce.arguments.prepare import OPERATIONS, ORDERED

    if op not in (*OPERATIONS, *ORDERED, "summarize"):
        raise ValueError(f"--op is {op!r}; use one of {', '.join((*OPERATIONS, *ORDERED))} or summarize.")
    q = list(dict.fromkeys(q or ()))
    if op.endswith("quantile") != bool(q) or not all(0 <= each <= 1 for each in q):
        raise ValueError("--op quantile goes with --q, a number from 0 to 1, as in --op quantile --q 0.9.")
    if ddof and not op.endswith(("var", "std", "summarize")):
        raise ValueError(f"--ddof means nothing for --op {op}; it goes with var, std and summarize.")
    as_maps, axes = output_kind(output, format, allows_maps=True) in MAP_KINDS, parse_axes(axis)
    options = {"device": device} | ({"ddof": ddof} if ddof else {}) | ({"q": q if q[1:] else q[0]} if q else {})
    if by:
        if is_array(file) or as_maps or axes not in (0, (0,)) or "arg" in op:
            raise ValueError(
                "--by groups the rows of a table and writes a table, so it goes with no array file, --axis, argmin or "
                "argmax. For arrays, use manyfit.reduce_by in Python."
            )
        table = load_table(file, dialect, output, is_grouped=True)
        options |= precision.for_reduction(device, op, np.dtype(float))
        write_result(_by_label(table, by, columns, op, options), output, format)
        return
    names: Sequence[Any]
    if is_array(file):
        check_outputs([file], output)
        dialect.refuse(file, "an array")
        origin = read_array(file)
        if columns:
            raise ValueError(f"--column is for tables, and {file} is an array. Leave it out.")
        a, names = origin.values, range(origin.values.shape[-1]) if origin.values.ndim else ()
    else:
        origin, (a, names) = None, _numbers(load_table(file, dialect, output), columns, op)
    options |= precision.for_reduction(device, op, a.dtype)
    result = getattr(_reduce, op)(a, axis=axes, **options)
    fields = _fields(result, op, options)
    if output is not None and as_maps:
        save_maps(output, fields, origin, range(a.ndim) if axes is None else axes, [file])
        return
    kept = [] if axes is None else sorted(set(range(a.ndim)) - {each % a.ndim for each in axes})
    write_result(_as_frame(fields, kept, names if a.ndim == 2 and kept == [1] else None), output, format)


def _fields(result: Any, op: str, options: dict[str, Any]) -> dict[str, np.ndarray]:
    """A summary has several, and so have several quantiles."""
    if isinstance(q := options.get("q"), list):
        return {f"q{each}": np.asarray(values) for each, values in zip(q, result, strict=True)}
    return {name: np.asarray(each) for name, each in (vars(result) if op == "summarize" else {op: result}).items()}


def _note_spellings(name: str, labels: Any) -> None:
    import pandas as pd

    numbers = pd.to_numeric(labels, errors="coerce")
    if not numbers.hasnans and numbers.has_duplicates:
        first, second, *_ = labels[numbers == numbers[numbers.duplicated()][0]]
        say(f"column {name!r} has both {first!r} and {second!r}; labels are kept as typed, so these are two groups.")


def _by_label(table: "Table", by: list[str], columns: Texts, op: str, options: dict[str, Any]) -> Any:
    """A row for each group; for several fields, one for each group and column."""
    import pandas as pd

    from .. import _reduce
    from .points import _in_order, _unused_name

    by = list(dict.fromkeys(table.column(name, "--by") for name in by))
    a, names = _numbers(table, columns, op, by)
    keys = pd.DataFrame({name: _in_order(table.labels(name)) for name in by})
    for name in by:
        _note_spellings(name, keys[name].cat.categories)
    labels, values = _reduce.reduce_by(a, keys, op=op, **options)
    found = pd.DataFrame(labels.to_frame(index=False), dtype=object)
    if len(results := _fields(values, op, options)) == 1:
        return pd.concat([found, pd.DataFrame(values, columns=names)], axis=1)
    fields = {"column": names * len(labels)} | {name: each.ravel() for name, each in results.items()}
    found = found.loc[found.index.repeat(len(names))].reset_index(drop=True)
    return pd.concat(
        [found, pd.DataFrame(fields).rename(columns=lambda name: _unused_name(name, dict.fromkeys(by)))], axis=1
    )


def _numbers(table: "Table", columns: Texts, op: str, by: Sequence[str] = ()) -> tuple[np.ndarray, list[str]]:
    names = number_columns(table, columns, by)
    a = table.matrix(names)
    if not op.startswith(("nan", "summarize")) and (is_missing := np.isnan(a)).any():
        row, column = np.argwhere(is_missing)[0]
        say(f"line {table.line(row)}, column {names[column]!r} has no value; --op nan{op} would skip such cells.")
    return a, names


def _as_frame(fields: dict[str, np.ndarray], kept: list[int], names: Any) -> Any:
    """One result for each of a table's columns is a row under their `names`. Otherwise each result has a row."""
    import pandas as pd

    flat: dict[str, np.ndarray] = {}
    for name, values in fields.items():
        if values.dtype.kind == "c":
            flat |= {f"{name}_real": values.real.ravel(), f"{name}_imag": values.imag.ravel()}
        else:
            flat[name] = values.ravel().astype(np.float32) if values.dtype == np.float16 else values.ravel()
    if names is not None and len(flat) == 1:
        return pd.DataFrame(next(iter(flat.values()))[None], columns=list(names))
    if names is not None:
        return pd.DataFrame({"column": list(names), **flat})
    places = np.indices(next(iter(fields.values())).shape) if len(kept) > 1 else ()
    return pd.DataFrame({f"axis{axis}": place.ravel() for axis, place in zip(kept, places, strict=False)} | flat)
