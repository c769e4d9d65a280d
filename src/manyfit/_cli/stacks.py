"""What `manyfit fit` needs for an array file: the x of its curves, and the maps of mask, parameters and noise."""

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._files.arrays import ArrayFile, is_array, read_array
from .._files.dialect import Dialect
from .._files.grids import on_grid
from .._files.sniff import is_number
from .._files.sources import locate
from .common import load_table, say
from .options import Texts, assignments, interval, number, parse_axes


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
    if text.count(":") > 1 or not is_number(text.replace(":", ",").split(",")[0].strip()):
        raise ValueError(
            f"--x is {text!r}, which is neither a file, a list like 0,1,2.5 nor a start and step like 0:0.1."
        )
    if text.count(":") == 1:
        start, step = (number(part, "--x") for part in text.split(":"))
        say(f"--x {text} is a start and a step, so the last value is {start + step * (count - 1):g}.")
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


def _per_fit(values: np.ndarray, path: Path | str, flag: str, origin: ArrayFile, axes: tuple[int, ...]) -> np.ndarray:
    batch = tuple(n for axis, n in enumerate(origin.values.shape) if axis not in axes)
    if [n for n in values.shape if n != 1] != [n for n in batch if n != 1]:
        raise ValueError(f"{flag}: {path} has shape {values.shape}, but the fits have shape {batch}.")
    return values.reshape(batch)


def mask(path: Path, origin: ArrayFile, axes: tuple[int, ...]) -> np.ndarray:
    values = _per_fit(_on_grid(path, origin, "--where", axes), path, "--where", origin, axes)
    return (values != 0) & (values == values)


def number_or_map(text: str, flag: str, origin: ArrayFile, axes: tuple[int, ...]) -> float | np.ndarray:
    with contextlib.suppress(ValueError):
        return float(text)
    if not (is_file(text) and is_array(text)):
        raise ValueError(f"{flag} has {text!r}, which is not a number like 1.5, nor an array file that exists.")
    return _per_fit(_on_grid(Path(text), origin, flag, axes), text, flag, origin, axes)


def noise(text: str, origin: ArrayFile, axes: tuple[int, ...]) -> float | np.ndarray:
    """A number, a map, or an array like the data. It broadcasts to them."""
    if is_file(text) and is_array(text) and read_array(text).values.size == origin.values.size:
        values = _on_grid(Path(text), origin, "--sigma")
        if values.shape == origin.values.shape:
            return values
    found = number_or_map(text, "--sigma", origin, axes)
    return found if isinstance(found, float) else np.expand_dims(found, axes)


def kept_points(
    keep: Texts, x: dict[str, np.ndarray], predictor: Callable[[str], str], axes: tuple[int, ...]
) -> Callable[[Any], Any]:
    """What cuts the data, or whatever broadcasts to them, down to the points of --keep."""
    if not keep:
        return lambda values: values
    is_kept: Any = True
    for name, text in assignments(keep, "--keep", "x=200:"):
        if (values := x.get(predictor(name))) is None:
            raise ValueError(f"--keep names {name!r}, but an array has only its predictors: {', '.join(x)}.")
        if len(axes) > 1 or values.ndim > 1:
            raise ValueError("--keep needs points along one axis, which all fits share. Make the others NaN instead.")
        low, high = interval(text, "--keep")
        if not (is_kept := is_kept & (low <= values) & (values <= high)).any():
            span = f"{np.fmin.reduce(values):g} to {np.fmax.reduce(values):g}"
            raise ValueError(f"--keep {name}={text} leaves no points; {name} runs from {span}.")
    places = np.flatnonzero(is_kept)
    part = slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places  # a slice stays mapped

    def cut(values: Any) -> Any:
        axis = axes[0] if np.ndim(values) > 1 else 0
        return values[(*[slice(None)] * axis, part)] if np.ndim(values) and values.shape[axis] > 1 else values

    return cut


def point_axes(text: str | None, default: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    axes = (parse_axes(text) or range(len(shape))) if text else default
    found = sorted({axis % len(shape) for axis in axes if -len(shape) <= axis < len(shape)})
    if not found or len(found) < len(axes):
        raise ValueError(f"--axis is {','.join(map(str, axes))}, but the array has shape {shape}. Name its axes once.")
    return tuple(found)
