"""What `manyfit fit` needs for an array file: the x of its curves, and the mask."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._files.arrays import ArrayFile, is_array, read_array
from .._files.dialect import Dialect
from .._files.grids import on_grid
from .._files.sniff import is_number
from .._files.sources import locate
from .common import load_table, say
from .options import number, parse_axes


def is_file(text: str) -> bool:
    return os.path.exists(text) or (":" in text and os.path.exists(locate(text).path))


def is_table(text: str) -> bool:
    return is_file(text) and not is_array(text)


def _on_grid(path: Path, origin: ArrayFile, flag: str, lacks: Sequence[int] = ()) -> np.ndarray:
    other = read_array(path)
    try:
        return on_grid(other, origin, lacks)
    except ValueError as error:
        raise ValueError(f"{flag}: {path} {error}. Resample it onto the data's grid.") from None


def _values(text: str, count: int, origin: ArrayFile, dialect: Dialect) -> np.ndarray:
    """A list such as 0,1,2.5, a start and a step such as 0:0.1, or a file that holds one row or column."""
    if is_file(text) and is_array(text):
        return _on_grid(Path(text), origin, "--x")
    if is_file(text):
        table = load_table(Path(text), dialect)
        values = table.matrix(table.numeric_names() or table.names)
        if 1 not in values.shape:
            raise ValueError(f"--x: {text} has {values.shape[1]} columns of numbers. It must be one row or column.")
        return values.ravel()
    if not is_number(text.replace(":", ",").split(",")[0].strip()):
        raise ValueError(
            f"--x is {text!r}, which is neither a file, a list like 0,1,2.5 nor a start and step like 0:0.1."
        )
    if text.count(":") == 1:
        start, step = (number(part, "--x") for part in text.split(":"))
        return start + step * np.arange(count)
    return np.array([number(part, "--x") for part in text.split(",")])


def predictors(
    names: Sequence[str], given: dict[str, str], origin: ArrayFile, axes: tuple[int, ...], dialect: Dialect
) -> dict[str, np.ndarray]:
    """`x` and, over two axes, `y` count the points unless they are given."""
    shape = origin.values.shape
    points = tuple(shape[axis] for axis in axes)
    found = {name: _values(text, math.prod(points), origin, dialect) for name, text in given.items()}
    if not found:
        counted = dict(zip("xy", np.indices(points, float)[::-1], strict=False))
        found = {name: values for name, values in counted.items() if name in names}
        if not found:
            raise ValueError("for an array file, the formula must call its predictor x. Give the values with --x.")
        along = dict(zip("xy", axes[::-1], strict=False))
        say(", and ".join(f"{name} counts 0, 1, 2, … along axis {along[name]}" for name in found) + ".")
    for name, values in found.items():
        if values.ndim == 1 and len(axes) == 1 and len(values) != points[0]:
            others = [axis for axis, n in enumerate(shape) if n == len(values)]
            raise ValueError(
                f"--x gives {name} {len(values)} values, but the array has shape {shape} and the points lie along axis "
                f"{axes[0]}. " + (f"Did you mean --axis {others[0]}?" if others else "Give one for each point.")
            )
    return found


def mask(path: Path, origin: ArrayFile, axes: tuple[int, ...]) -> np.ndarray:
    values = _on_grid(path, origin, "--where", axes)
    batch = tuple(n for axis, n in enumerate(origin.values.shape) if axis not in axes)
    if [n for n in values.shape if n != 1] != [n for n in batch if n != 1]:
        raise ValueError(f"--where: {path} has shape {values.shape}, but the fits have shape {batch}.")
    return ((values != 0) & (values == values)).reshape(batch)


def point_axes(text: str | None, default: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    axes = (parse_axes(text) or range(len(shape))) if text else default
    found = sorted({axis % len(shape) for axis in axes if -len(shape) <= axis < len(shape)})
    if not found or len(found) < len(axes):
        raise ValueError(f"--axis is {','.join(map(str, axes))}, but the array has shape {shape}. Name its axes once.")
    return tuple(found)
