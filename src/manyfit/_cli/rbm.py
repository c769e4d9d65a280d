"""`manyfit rbm train`, `sample` and `score`. A model file also remembers its table's columns, and their scale."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
import typer

from .. import _store
from .._backends import requested
from .._files.arrays import is_array, read_array
from .._files.dialect import Dialect
from .common import check_model_output, check_outputs, load_table, number_columns, save_model, say, write_result
from .options import DeviceOption, FormatOption, ModelOption, OutputOption, TableOrArray, Texts, option
from .table_options import reads_table

if TYPE_CHECKING:
    from .._files.tables import Table
    from .._rbm import RBM

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="From `manyfit rbm train` or RBM.save.")]
ColumnsOption = Annotated[
    Texts, option("--column -c", "COL", "May be repeated. Default: the model's, else all numbers.")
]
IgnoreOption = Annotated[Texts, option("--ignore", "COL", "Such as a label; may be repeated.")]
DivideOption = Annotated[
    float | None, typer.Option(metavar="N", help="Divide the values by this, such as 255. Default: the model's, or 1.")
]


class _Units(NamedTuple):
    """How a file's numbers become visible units."""

    columns: list[str] | None = None
    divide: float = 1.0


@reads_table
def train(
    dialect: Dialect,
    file: TableOrArray,
    hidden: Annotated[int | None, typer.Option(min=1, help="Hidden units. Default: 64.")] = None,
    epochs: Annotated[int, typer.Option(min=1)] = 20,
    batch_size: Annotated[int, typer.Option(min=1, help="1 is online learning.")] = 100,
    k: Annotated[int, typer.Option("--k", "-k", min=1, help="Gibbs steps in an update.")] = 1,
    learning_rate: float = 0.05,
    persistent: Annotated[bool, typer.Option("--persistent", help="Keep the chains between updates.")] = False,
    centered: Annotated[bool, typer.Option("--centered", help="Centre the gradient.")] = False,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    seed: int = 0,
    resume: Annotated[Path | None, typer.Option(metavar="MODEL", help="Go on from this model.")] = None,
    columns: ColumnsOption = None,
    ignore: IgnoreOption = None,
    divide: DivideOption = None,
    device: DeviceOption = None,
    output: ModelOption = None,
    format: FormatOption = None,
) -> None:
    """Train on rows of numbers from 0 to 1, and print each epoch's reconstruction error."""
    from .._rbm import RBM

    check_model_output(output)
    machine, units = (None, _Units()) if resume is None else _load(resume, device, None)
    if machine is not None and hidden not in (None, machine.n_hidden):
        raise ValueError(f"--hidden is {hidden}, but {resume} has {machine.n_hidden} hidden units. Leave it out.")
    rows, units = _read(file, dialect, output, machine, units, columns, ignore, divide)
    machine = machine or RBM(rows.shape[1], hidden or 64, seed=seed, device=device)
    first = machine._state.epochs
    errors = machine.fit(
        rows, epochs=epochs, batch_size=batch_size, k=k, learning_rate=learning_rate, persistent=persistent,
        centered=centered, momentum=momentum, weight_decay=weight_decay, seed=seed,
    ).reconstruction_error  # fmt: skip
    if not np.isfinite(machine.weights).all():
        say("training diverged, so no model was saved.")
        raise typer.Exit(1)
    stored = machine._state.stored()
    save_model(output, stored._replace(settings={**stored.settings, **units._asdict()}))
    history = {"epoch": range(first, first + epochs), "reconstruction_error": errors.astype(np.float32)}
    write_result(history, None, format)


def sample(
    model: ModelArgument,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many rows.")] = 10,
    steps: Annotated[int, typer.Option(min=0, help="Gibbs steps of each row's own chain.")] = 1000,
    given: Annotated[Texts, option("--given", "COL=0|1", "Hold a unit fixed; may be repeated.")] = None,
    seed: int = 0,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Draw rows of zeros and ones from a model."""
    import pandas as pd

    machine, units = _load(model, device, output)
    names = units.columns or [str(number + 1) for number in range(machine.n_visible)]
    header = [f"v{name}" if name.isdecimal() else name for name in names]  # a row of numbers would pass for data
    known = np.full(machine.n_visible, np.nan)
    for text in given or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        if value not in ("0", "1") or name not in names + header:
            raise ValueError(f"--given is {text!r}; name a column and its state, as in {header[0]}=1.")
        known[(names + header).index(name) % len(names)] = int(value)
    rows = machine.sample(count, steps=steps, given=known if given else None, seed=seed)
    write_result(pd.DataFrame(rows.astype(int), columns=header), output, format)


@reads_table
def score(
    dialect: Dialect,
    model: ModelArgument,
    file: TableOrArray,
    per_row: Annotated[bool, typer.Option("--per-row", help="Print each row's log-likelihood, not the mean.")] = False,
    method: Annotated[str, typer.Option(help="For log Z: exact, ais, or auto for exact up to 25 units.")] = "auto",
    steps: Annotated[int | None, typer.Option(min=1, help="Of annealing; more are more accurate.")] = None,
    seed: int = 0,
    columns: ColumnsOption = None,
    ignore: IgnoreOption = None,
    divide: DivideOption = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """The rows' mean log-likelihood in nats, and the log Z behind it with its standard error."""
    from .._rbm.api.partition import AIS_STEPS

    machine, units = _load(model, device, output)
    rows, _ = _read(file, dialect, output, machine, units, columns, ignore, divide)
    log_z = machine.log_partition(method, steps=steps or AIS_STEPS, seed=seed, data=rows)
    scores = machine.log_likelihood(rows, log_z)
    if per_row:
        say(f"log Z is {log_z.value:.7g} ± {log_z.stderr:.2g} ({log_z.method}).")
        write_result({"log_likelihood": scores}, output, format)
    else:
        mean = np.float32(scores.mean(dtype=float))
        summary = {"log_z": log_z.value, "log_z_stderr": log_z.stderr, "method": log_z.method}
        write_result([{"rows": len(rows), "log_likelihood": mean, **summary}], output, format)


def _load(path: Path, device: str | None, output: Path | None) -> tuple[RBM, _Units]:
    from .._rbm import restore
    from .._rbm.run.state import KIND

    place, stored = requested(device), _store.read(path)
    if stored.kind != KIND:
        raise ValueError(f"{path} holds a {stored.kind!r}, not an RBM. Make one with `manyfit rbm train -o MODEL`.")
    with _store.checking(path):
        machine, names = restore(stored, place), stored.settings.get("columns")
        units = _Units(None if names is None else list(map(str, names)), float(stored.settings.get("divide", 1)))
        if units.columns is not None and len(units.columns) != machine.n_visible:
            raise ValueError("its columns do not suit its weights")
    if machine.size is not None:
        raise ValueError(f"{path} holds {machine.size} machines, and commands take one. Use manyfit.load in Python.")
    check_outputs([path], output)
    return machine, units


def _read(
    path: Path,
    dialect: Dialect,
    output: Path | None,
    machine: RBM | None,
    units: _Units,
    named: Texts,
    ignored: Texts,
    divide: float | None,
) -> tuple[np.ndarray, _Units]:
    """The rows, scaled and checked, and how they were made."""
    divide = units.divide if divide is None else divide
    if not 0 < divide < math.inf:
        raise ValueError(f"--divide is {divide:g}; use a number above 0, such as 255.")
    table, names = None, units.columns
    if is_array(path):
        if named or ignored:
            raise ValueError(f"--column and --ignore are for tables, and {path} is an array. Leave them out.")
        check_outputs([path], output)
        dialect.refuse(path, "an array")
        array = read_array(path).values
        if array.dtype.kind == "c" or array.ndim < 2 or not array.size:
            raise ValueError(f"{path} holds {array.dtype} of shape {array.shape}; save rows of real numbers.")
        values = array.reshape(len(array), -1)  # the first axis holds the rows, so that images need no flattening
    else:
        table = load_table(path, dialect, output)
        names = _column_names(table, units.columns, named, ignored)
        values = table.matrix(names)
    if machine is not None and values.shape[1] != machine.n_visible:
        raise ValueError(f"the model has {machine.n_visible} visible units, but {path} gives {values.shape[1]}.")
    if (is_bad := ~((values >= 0) & (values <= divide))).any():
        row, column = np.unravel_index(is_bad.argmax(), is_bad.shape)
        place = f"{path}, row {row}, column {column}"
        if table is not None and names is not None:
            place = f"{table.source}, line {table.line(int(row))}, column {names[column]!r}"
        if np.isnan(values[row, column]):
            raise ValueError(f"{place} has no value. Fill it in, or remove the row.")
        is_pixels = divide == 1 and values.min() >= 0 and 100 < values.max() <= 255 and is_bad.any(axis=0).sum() > 1
        hint = "These look like 0-255 pixels: pass --divide 255." if is_pixels else "Use --divide, or --ignore a label."
        raise ValueError(f"{place}: {values[row, column]:g} is not between 0 and {divide:g}. {hint}")
    return values if divide == 1 else (values / divide).astype(np.float32), _Units(names, divide)


def _column_names(table: Table, trained: list[str] | None, named: Texts, ignored: Texts) -> list[str]:
    left_out = [table.column(name, "--ignore") for name in ignored or ()]
    if trained and not named:
        # By name alone, but `sample` writes column 2 of a table without a header as v2.
        found = [table.find(name) or (table.find(f"v{name}") if name.isdecimal() else None) for name in trained]
        if None in found:
            missing = trained[found.index(None)]
            raise ValueError(
                f"the model needs a column {missing!r}, which {table.source} lacks. Map them with --column."
            )
        return [name for name in found if name is not None and name not in left_out]
    return list(dict.fromkeys(number_columns(table, named, left_out)))
