"""`manyfit nets train` and `manyfit nets predict`: an ensemble of small networks as a model of a table."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from .. import _store
from .._backends import requested
from .._files.dialect import Dialect
from .._files.sources import listed
from .._status import Status
from .common import check_model_output, check_outputs, load_table, save_model, say, write_result
from .options import DeviceOption, FormatOption, ModelOption, OutputOption, Texts, option
from .table_options import reads_table

if TYPE_CHECKING:
    from .._files.tables import Table

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A table, or - for standard input.")]
_MOST_CLASSES = 1000


@reads_table
def train(
    dialect: Dialect,
    file: FileArgument,
    target: Annotated[list[str], typer.Option(metavar="COL", help="A column to predict; may be repeated.")],
    inputs: Annotated[
        Texts, option("--input", "COL", "May be repeated. Default: every other column of numbers.")
    ] = None,
    classify: Annotated[bool, typer.Option("--classify", help="Read a target of numbers as classes.")] = False,
    hidden: Annotated[
        list[int] | None, typer.Option(min=1, metavar="N", help="A layer's width; may be repeated. Default: 32.")
    ] = None,
    size: Annotated[int, typer.Option(min=1, help="How many networks.")] = 16,
    activation: Annotated[str, typer.Option(help="sigmoid, bipolar, tanh, relu, softsign or linear.")] = "tanh",
    optimizer: Annotated[str, typer.Option(help="adam, sgd or rprop.")] = "adam",
    learning_rate: float = 0.01,
    momentum: Annotated[float, typer.Option(help="For sgd.")] = 0.0,
    weight_decay: float = 0.0,
    epochs: Annotated[int, typer.Option(min=1)] = 200,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Default: 32, or all rows for rprop.")] = None,
    validation_fraction: Annotated[float, typer.Option(help="The share of rows held out for stopping.")] = 0.1,
    patience: Annotated[int, typer.Option(min=1, help="Epochs without gain after which a net stops.")] = 30,
    bootstrap: Annotated[bool, typer.Option("--bootstrap", help="Give each net its own resample of the rows.")] = False,
    seed: int = 0,
    device: DeviceOption = None,
    output: ModelOption = None,
    format: FormatOption = None,
) -> None:
    """Train on a table, and print how each net fared. A target of words is read as classes."""
    from .._nets.api.ensemble import NoMemberLeft, train_ensemble

    check_model_output(output)
    table = load_table(file, dialect, output)
    targets = list(dict.fromkeys(table.column(name, "--target") for name in target))
    columns = _input_names(table, inputs, targets)
    x, y, classes = _examples(table, columns, targets, classify)
    try:
        ensemble, history = train_ensemble(
            x, y, classifies=classes is not None, hidden=hidden or [32], size=size, activation=activation,
            optimizer=optimizer, learning_rate=learning_rate, momentum=momentum, weight_decay=weight_decay,
            epochs=epochs, batch_size=batch_size or "auto", validation_fraction=validation_fraction, patience=patience,
            bootstrap=bootstrap, seed=seed, dtype="float32", device=device,
        )  # fmt: skip
    except NoMemberLeft as error:
        say(str(error))
        raise typer.Exit(1) from None
    save_model(output, ensemble.to_stored({"inputs": columns, "targets": targets, "classes": classes}))
    nets = np.arange(len(history.status))
    losses = {name: getattr(history, name)[nets, history.best_epoch] for name in ("train_loss", "validation_loss")}
    statuses = [Status(status).name.lower() for status in history.status]
    write_result({"net": nets, "best_epoch": history.best_epoch, **losses, "status": statuses}, None, format)


@reads_table
def predict(
    dialect: Dialect,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `manyfit nets train -o`.", show_default=False)],
    file: FileArgument,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="Copy a column over; may be repeated.")] = None,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Predict each row: the nets' mean and standard deviation, or a class and each class's probability."""
    import pandas as pd

    from .._nets.api.ensemble import KIND, Ensemble

    place, stored = requested(device), _store.read(model)
    if stored.kind != KIND:
        raise ValueError(f"{model} holds a {stored.kind!r}, which knows no columns. Use `manyfit nets train -o MODEL`.")
    with _store.checking(model):
        ensemble = Ensemble.from_stored(stored, place)
        inputs, targets, classes = (stored.settings[name] for name in ("inputs", "targets", "classes"))
        if (len(inputs), len(classes or targets)) != (len(ensemble.inputs.centre), len(ensemble.targets.centre)):
            raise ValueError("its columns do not suit its layers")
    check_outputs([model], output)
    table = load_table(file, dialect, output)
    kept = [table.column(name, "--keep") for name in keep or ()]
    x = table.matrix([_same_column(table, name) for name in inputs])
    is_known = np.isfinite(x).all(axis=1)
    _report_gaps(table, is_known, "no prediction for")
    mean, spread = np.full((2, len(x), len(ensemble.targets.centre)), np.nan)
    mean[is_known], spread[is_known] = ensemble.predict(x[is_known])

    if classes is None:
        pairs = zip(targets, mean.T, spread.T, strict=True)
        columns = [each for name, m, s in pairs for each in ((name, m), (f"{name}_std", s.astype(np.float32)))]
    else:
        likeliest = np.where(is_known, np.array(classes, object)[np.nan_to_num(mean).argmax(axis=1)], "")
        columns = [(targets[0], likeliest)]
        columns += [(f"p_{name}", each.astype(np.float32)) for name, each in zip(classes, mean.T, strict=True)]
    taken = {name for name, _ in columns}
    columns[:0] = [(f"{name}_given" if name in taken else name, _copied(table, name)) for name in kept]
    write_result(pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1), output, format)
    if not is_known.any():
        raise typer.Exit(1)


def _copied(table: Table, name: str) -> np.ndarray:
    """As typed, or as numbers if some cells are empty."""
    try:
        return table.labels(name)
    except ValueError:
        if name not in table.numeric_names():
            raise
        return table.numbers(name)


def _same_column(table: Table, name: str) -> str:
    """By name alone: a model's column "2" is not whatever comes second in a table with a header."""
    if (found := table.find(name)) is None:
        raise ValueError(f"the model needs a column {name!r}, but those of {table.source} are {listed(table.names)}.")
    return found


def _input_names(table: Table, named: list[str] | None, targets: list[str]) -> list[str]:
    if named:
        columns = list(dict.fromkeys(table.column(name, "--input") for name in named))
        if both := [name for name in columns if name in targets]:
            raise ValueError(f"column {both[0]!r} is both an --input and a --target. Leave it out of one.")
        return columns
    columns = [table.column(name) for name in table.numeric_names() if name not in targets]
    if not columns:
        raise ValueError(f"{table.source} has no column of numbers to predict from, besides the target.")
    ignored = table.others([*columns, *targets])
    say(f"predicting from {listed(columns)}" + f"; not from {listed(ignored)}, which hold text" * bool(ignored) + ".")
    return columns


def _examples(
    table: Table, inputs: list[str], targets: list[str], classify: bool
) -> tuple[np.ndarray, np.ndarray, list[str] | None]:
    """The complete rows' inputs and targets, and the classes if the target is one of labels."""
    x, classes = table.matrix(inputs), None
    is_known = np.isfinite(x).all(axis=1)
    if classify or not set(targets) <= set(table.numeric_names()):
        if len(targets) > 1:
            raise ValueError("--target: a column of classes must be the only target. Train a model for each.")
        labels = table.labels(targets[0])
        classes = sorted(set(labels[is_known]))
        if len(classes) > _MOST_CLASSES or (is_known.any() and len(classes) < 2):
            raise ValueError(
                f"--target: {targets[0]!r} has {len(classes):,} different labels; 2 to {_MOST_CLASSES:,} work."
            )
        y = (labels[:, None] == np.array(classes, object)).astype(float)
    else:
        y = table.matrix(targets)
        is_known &= np.isfinite(y).all(axis=1)
    if not is_known.any():
        raise ValueError(f"every row of {table.source} has a missing value. Name fuller columns with --input.")
    _report_gaps(table, is_known, "left out")
    return x[is_known], y[is_known], classes


def _report_gaps(table: Table, is_known: np.ndarray, consequence: str) -> None:
    if count := int(np.count_nonzero(~is_known)):
        line = table.line(int(is_known.argmin()))
        say(f"{consequence} {count:,} row{'s' * (count > 1)} with a missing or infinite value (first on line {line}).")
