"""Users' guesses that cannot be traced, which are called once for each fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._arrays.intake import Input, filled
from ...maths.models.model import Model, _sum, with_names
from ...run.calling import BUGS, conformed
from ..intake import Columns, Intake
from .model import points_of, x_of_fits
from .real_x import Reading, at_points


def without_users_parts(model: Model) -> Model:
    """A sum's ready-made terms can still guess on the device, if the others stand aside."""

    def blank(part: Model) -> Model:
        blanked = Model(with_names(lambda x, *_: 0.0, part.names, part.__name__))
        blanked.__signature__ = part.__signature__
        return blanked

    return _sum(tuple(part if part._recipe else blank(part) for part in model._parts), model._is_ordered)


def _curves(intake: Intake, columns: Columns) -> Callable[[int], np.ndarray]:
    """Each fit's y, with NaN at its missing points."""
    arrays = [(role, filled(Input(view))) for role, view in columns if role != "array"]

    def of_fit(fit: int) -> np.ndarray:
        batch = intake.axes.batch
        place = points_of(intake, fit) if intake.grouping else np.unravel_index(fit, batch) if batch else ()
        real, *imaginary = (array[place].astype(float) for role, array in arrays if role == "y")
        is_missing = np.any([array[place] if role == "mask" else np.isnan(array[place]) for role, array in arrays], 0)
        return np.where(is_missing, np.nan, real + 1j * imaginary[0] if imaginary else real)

    return of_fit


def _guess_in_turn(model: Model, make_x: Callable[[], Any], y: np.ndarray) -> dict[str, float]:
    """Each part sees what the earlier ones leave. The names are the sum's."""
    names, found = iter(model.names), dict[str, float]()
    for part in model._parts:
        own = [str(model._offset) if name == part._offset else next(names) for name in part.names]
        if part._guess is not None and part._recipe is None:
            row = np.asarray(part._guess(make_x(), y.copy()), float)
            if row.shape != (len(own),):
                raise TypeError(f"the model's guess must return {len(own)} numbers, computed from x and y alone.")
            found |= {name: found.get(name, 0) + value for name, value in zip(own, row, strict=True)}
            if part is not model._parts[-1]:
                y = y - conformed(part(make_x(), *row), y.shape, y.dtype.kind == "c")
    return found


def guessed_on_host(
    intake: Intake, columns: Columns, model: Model, x: Any, reading: Reading, where: Any
) -> dict[str, np.ndarray]:
    """Batch-shaped starts. As on the device, a guess sees no missing point, and what is not finite becomes one."""
    x_of, y_of, count = x_of_fits(intake, x, reading), _curves(intake, columns), math.prod(intake.batch)
    is_chosen = np.ones(count) if where is None else np.nan_to_num(filled(Input(intake.per_fit(where, "where"))))
    found, errors = dict[str, np.ndarray](), list[Exception]()
    for fit in np.flatnonzero(is_chosen).tolist():
        (make_x, _), y = x_of(fit), y_of(fit)
        if y.ndim == 1 and len(present := np.flatnonzero(~np.isnan(y))) < len(y):
            make_x, y = at_points(make_x(), reading, present, len(y)), y[present]
        try:
            with np.errstate(all="ignore"):
                starts = _guess_in_turn(model, make_x, y) if y.size else {}
        except BUGS:
            raise
        except Exception as error:
            errors, starts = errors or [error], {}
        for name, value in starts.items():
            if name not in found:
                found[name] = np.ones(count)
            found[name][fit] = value if math.isfinite(value) else 1
    if errors and not found:
        raise errors[0]
    return {name: values.reshape(intake.batch) for name, values in found.items()}
