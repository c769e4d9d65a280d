"""Where a model is compared with its trace: at the start and away from it, on the fits' own x and on made-up ones.

The made-up ones stand for values that are out of reach: those on a device, of other fits and of later calls.
"""

import contextlib
import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.kinds import is_from
from ..._arrays.view import Shape
from ..._expr.graph import Expression
from ..._trace import TraceError
from ..._trace.checking import Trace, compare, made_up, narrowest, outcome, uniform
from ..._trace.driver import LAST_RESORT
from ..._trace.identity import fingerprint
from ..maths.models.model import Model
from .parameters import plain_row
from .predictors import Binding, is_stacked_by_scipy, packed, real_forms, summary, traced_again
from .signature import FormulaFunction, Signature

MOST_POINTS = 4096  # that are compared; where it can be, a longer x is cut down to so many
_MOST_WORK = 2**21  # points of all calls together, although there is always one call
_LONGEST = 2**22  # of an x that cannot be cut down, and for which the function's own arrays are small enough
_MOST_CALLS_BY_POINT = 24
_MOST_KEPT = 1024

Values = dict[Any, np.ndarray]  # one fit's x, by key


def users_parts(model: Any) -> list[Model]:
    return [part for part in model._parts if part._recipe is None]


def first_fits(row: Any, names: Sequence[str], otherwise: Sequence[float]) -> list[float]:
    """The first fit's value of each parameter, as far as it is at hand. A bad argument is reported elsewhere."""
    if row is None:
        return list(otherwise)
    if type(row) is list:
        return (row * len(names))[: len(names)] or list(otherwise)
    found = list(otherwise)
    for j, name in enumerate(names):
        with contextlib.suppress(LookupError, TypeError, ValueError):
            is_table = isinstance(row, np.ndarray)
            value = row[name] if hasattr(row, "keys") else row[..., j % row.shape[-1]] if is_table else None
            if isinstance(value, numbers.Real | np.ndarray | list | tuple) or hasattr(value, "iloc"):
                found[j] = float(np.asarray(value).flat[0])
    return found


def limits_of(bounds: Any, names: Sequence[str]) -> list[list[float]]:
    sides = [[-math.inf] * len(names), [math.inf] * len(names)]
    if bounds is not None:
        pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        for k in (0, 1):
            with contextlib.suppress(LookupError, TypeError, ValueError):
                row = {name: each[k] for name, each in pair.items()} if isinstance(pair, Mapping) else pair[k]
                sides[k] = first_fits(plain_row(row, None), names, sides[k])
    return sides


def roughly(values: Sequence[float]) -> tuple[Any, ...]:
    return tuple([(v > 0, math.frexp(v)[1] // 3) if 0 < abs(v) < math.inf else str(v) for v in values])


def parameter_rows(start: Sequence[float], held: Sequence[float], limits: Any, x: np.ndarray) -> np.ndarray:
    """The start, then rows near it, of other signs and sizes, and among the values of x, where a threshold lies."""
    first, (low, high) = np.nan_to_num(start, nan=1, posinf=1, neginf=1), np.array(limits)
    first = np.where((low <= first) & (first <= high), first, np.where(np.isfinite(high - low), (low + high) / 2, 1))
    draws = uniform(14 * len(first)).reshape(14, -1)
    signs = np.where(uniform(14 * len(first), 1).reshape(14, -1) < 0.5, -1, 1)
    spreads = np.array([0, 1, 0.2, 0.5, 1, 1, 0.3, 0.3, 0.3, 3, 0.3, 0.3])[:, None]
    sizes = np.array([1, 1, 1, 1, 1, 1, -1, 30, 0.03, 1, 1e4, 1e-4])[:, None]
    rows = np.where(first == 0, 1, first) * sizes * 10 ** (spreads * (2 * draws[:12] - 1))
    rows[[1, 4, 5, 9]] *= signs[[1, 4, 5, 9]]
    rows = np.vstack([first, rows[1:], 3 * draws[12], x[(draws[13] * len(x)).astype(int)] * 1.01])
    mirrored = np.where(rows < low, 2 * low - rows, 2 * high - rows)
    inside = np.where(np.isfinite(high - low), low + draws * (high - low), mirrored)
    return np.where(np.isnan(held), np.where((low <= rows) & (rows <= high), rows, inside), held)


def places_in(size: int, count: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, count)).astype(np.int64)


def one_fits(view: View, fit: Sequence[int], count: int) -> np.ndarray | None:
    """So many of one fit's values in a row, as float64; None if they cannot be read at once."""
    if view.queue is not None or view.dtype.kind not in "biuf" or not view.size:
        return None
    values = view[tuple(fit)].numpy()
    return (values.reshape(-1) if values.size <= count else values.flat[places_in(values.size, count)]).astype(float)


def made_up_x(shapes: Mapping[Any, Shape]) -> list[Values]:
    """Positive, of both signs and all sizes, and negative."""
    found: list[Values] = [{}, {}, {}]
    for seed, (key, shape) in enumerate(shapes.items()):
        size = min(math.prod(shape), MOST_POINTS)
        rising = 0.1 + 4 * np.sort(uniform(size, seed))
        for each, values in zip(found, (rising, made_up(size, seed), -30 * rising), strict=True):
            each[key] = np.resize(values, shape)
    return found


def _labelled(like: Any, values: np.ndarray) -> Any:
    if not is_from(like, "pandas", "Series") or values.ndim != 1:
        return values.copy()
    return type(like)(values.copy(), like.index if len(like) == len(values) else None, name=like.name)


def _forms_of(x: Any, values: Values) -> list[Callable[[], Any]]:
    """Each makes a copy of the values for one call: as SciPy would pass x, and as it was traced."""

    def plain() -> Any:
        return packed(x, {key: part.copy() for key, part in values.items()})

    def scipys() -> Any:
        if None in values:
            return _labelled(x, values[None])
        if hasattr(x, "keys"):
            columns = {key: _labelled(x[key], part) for key, part in values.items()}
            return type(x)(columns) if hasattr(x, "iloc") else columns
        any_row = next(iter(values.values()))
        return np.array([values.get(key, any_row) for key in range(len(x))])

    is_ragged = isinstance(x, tuple | list) and None not in values and not is_stacked_by_scipy(x)
    return [plain] if is_ragged or not values else [scipys, plain]


def _at(array: Any, grid: Shape, places: np.ndarray) -> np.ndarray:
    """An array of all points, in any shape, or one that broadcasts to them, at these places."""
    whole = array if np.size(array) == math.prod(grid) else np.broadcast_to(array, grid)
    return np.asarray(whole).flat[places]


def _expected(
    binding: Binding, function: Any, x: Any, values: Values, row: np.ndarray, places: np.ndarray
) -> np.ndarray | None:
    """The function's own values, from the first form of x on which it runs."""
    is_real = binding.form == "real"
    for form in [functools.partial(each, x) for each in real_forms(x)] if is_real else _forms_of(x, values):
        if (result := outcome(lambda form=form: function(form(), *row))) is not None:
            with contextlib.suppress(ValueError):
                return _at(result, binding.grid, places)
    if is_real or not binding.is_pointwise or len(values) < len(binding.reads):
        return None
    expected = np.full(len(places), np.nan, complex if binding.expression[-1][0] == "complex" else float)
    for k in places_in(len(places), _MOST_CALLS_BY_POINT):
        point = packed(x, {key: _at(part, binding.grid, places[k]) for key, part in values.items()})
        if (result := outcome(function, point, *row)) is not None and result.size == 1:
            expected = expected.astype(np.result_type(expected, result), copy=False)
            expected[k] = result.flat[0]
    return expected


def _reads_at(binding: Binding, values: Values, places: np.ndarray) -> list[np.ndarray]:
    reads = (
        values[key] if which is None else summary(values[key].ravel(), which, (0,)) for key, which in binding.reads
    )
    return [_at(read, binding.grid, places) for read in reads]


def _arrays_at(binding: Binding, expressions: Sequence[Expression], places: np.ndarray) -> list[Any]:
    used = {step[1] for expression in expressions for step in expression if step[0] == "array"}
    return [_at(array, binding.grid, places) if k in used else 0 for k, array in enumerate(binding.arrays)]


def _on_every_path(binding: Binding, probes: list[tuple[np.ndarray, Values]], held: Any, limits: Any) -> list[Any]:
    """Further probes: on the fit's own x and, where a loop's turns may depend on each other, on one in no order."""
    from .path_probes import rows_for_paths

    places, rows, found = places_in(math.prod(binding.grid), 32), np.array([row for row, _ in probes]), []
    arrays = _arrays_at(binding, binding.branches, places)
    for values in [probes[0][1], *made_up_x(binding.predictor_shapes)[1 : 1 + binding.has_loops]]:
        reads = _reads_at(binding, values, places)
        found += [(row, values) for row in rows_for_paths(binding, rows, held, limits, reads, arrays)]
    return found


def compare_model(
    binding: Binding, function: Any, x: Any, names: Sequence[str], probes: Sequence[tuple[np.ndarray, Values]]
) -> None:
    """Raise `Mismatch` unless the two agree for each row of parameters with its values of x."""
    size = math.prod(binding.grid)
    places, results, inputs = places_in(size, MOST_POINTS), [], []
    for row, values in probes[: max(1, _MOST_WORK // max(size, 1))] if size else ():
        if (expected := _expected(binding, function, x, values, row, places)) is not None:
            results.append(expected)
            inputs.append([*row[:, None], *_reads_at(binding, values, places)])
    if binding.substitute == LAST_RESORT and not any(np.isfinite(each).any() for each in results):
        raise TraceError("the model catches our errors, and cannot be compared with its trace.")
    if binding.has_loops and not any(np.isfinite(each).any() for each in results):
        raise TraceError("the model loops over its points, and cannot be compared with its trace.")
    if results:
        arrays = _arrays_at(binding, [binding.expression], places)
        precision = np.float32 if any(np.finfo(each.dtype).bits < 64 for each in results) else np.float64
        trace = Trace(binding.expression, binding.numbers, arrays, narrowest(binding.precision, precision))
        try:
            compare(function, trace, [np.array(each) for each in zip(*inputs, strict=True)], np.array(results), names)
        except TraceError as mismatch:
            mismatch.is_final = not binding.has_loops  # whose turns may depend on each other, as a whole curve's do
            raise


def cut_down(binding: Binding, function: Any, x: Any, count: int) -> Binding | None:
    """A trace that is cheap to compare: this one or, for a long x, one for fewer points. None if there is none."""
    size = math.prod(binding.grid)
    if size > MOST_POINTS and binding.reads:
        seen = binding.shapes[0]
        side = round(MOST_POINTS ** (1 / max(1, sum(n > 1 for n in seen))))
        shape = tuple(min(n, side) for n in seen)
        if (short := traced_again(binding, function, x, count, shape)) is not None:
            return short
    rows = len(x) if binding.form == "stack" else 1
    return binding if size * rows <= _LONGEST or binding.form == "real" else None


def _present(values: np.ndarray) -> np.ndarray:
    """With a value that is there in place of each missing one, which would hide what x.max() and its like do."""
    is_there = np.isfinite(values)
    return values if is_there.all() else np.where(is_there, values, values[is_there][0] if is_there.any() else 1.0)


def _probes(
    binding: Binding, views: Mapping[Any, View], batch: Shape, rows_for: Callable[[Any], np.ndarray], are_few: bool
) -> list[tuple[np.ndarray, Values]]:
    """Few will do if the model has passed with another length or start, and must do if x is long."""
    shapes = binding.predictor_shapes
    is_per_fit = any(any(view.strides[: len(batch)]) for view in views.values())
    own: list[Values] = []
    for fit in places_in(math.prod(batch), 4 if is_per_fit and not are_few else 1):
        place = list(map(int, np.unravel_index(fit, batch))) if batch else []
        found = {key: one_fits(views[key], place, math.prod(shape)) for key, shape in shapes.items()}
        own.append({key: _present(each).reshape(shapes[key]) for key, each in found.items() if each is not None})
    own = [each for each in own if len(each) == len(shapes)]
    others = made_up_x(shapes) if shapes and not (own and are_few) else []
    own = own or others or [{}]
    rows = rows_for(next(iter(own[0].values()), np.ones(1)).ravel())
    probes = [(row, own[k % len(own)]) for k, row in enumerate(rows)]
    more = [(rows[j], values) for j in (0, 1, 12) for values in others]
    return probes[:2] if are_few else [*probes[:2], *more[:3], *probes[2:], *more[3:]]


# For each kind of call that passed: whether the model is pointwise, and roughly with which lengths and starts.
_passed: dict[object, tuple[bool, set[object]]] = {}


class Prober:
    """Checks the traces of one call's model. The `given` arguments are unchecked, but p0 is a `plain_row`."""

    def __init__(self, model: Signature, x: Any, given: Mapping[str, Any]) -> None:
        self._model, self._x, self._given = model, x, given
        is_model = isinstance(given["model"], Model)
        functions = [part._function for part in users_parts(given["model"])] if is_model else [model.function]
        self.fingerprint: tuple[Any, ...] = ()  # which stays empty if the model is our own
        if not isinstance(model.function, FormulaFunction):
            self.fingerprint = sum(map(fingerprint, functions), ())

    def at_the_start(self, x: Any) -> Any:
        """The function's own result, or its error."""
        (names, defaults, function), fixed = self._model, self._given["fixed"]
        start = first_fits(self._given["p0"], names, defaults)
        with np.errstate(all="ignore"):
            return function(x, *np.array(first_fits(fixed if hasattr(fixed, "keys") else None, names, start)))

    @property
    def has_one_start(self) -> bool:
        given = self._given
        return type(given["p0"]) is list or (given["p0"] is None and not isinstance(given["model"], Model))

    def checked(self, binding: Binding, views: Mapping[Any, View], batch: Shape, made_by: Any = None) -> Binding:
        """With `is_pointwise` filled in; or it raises `Mismatch`.

        `views` are the traced predictors, arranged, and a real x was `made_by` one of `real_forms`.
        """
        if not self.fingerprint:
            return binding
        (names, defaults, function), x = self._model, self._x
        fixed, bounds = self._given["fixed"], self._given["bounds"]
        start = first_fits(self._given["p0"], names, defaults)
        held = first_fits(fixed if hasattr(fixed, "keys") else None, names, [math.nan] * len(names))
        limits = limits_of(bounds, names)
        kind = (
            *(self.fingerprint, binding.expression, binding.form, made_by, binding.substitute, type(x)),
            *(bounds is not None and roughly(limits[0] + limits[1]), fixed is not None and roughly(held)),
        )
        is_pointwise, cases = _passed.get(kind, (None, set()))
        if is_pointwise is None:
            is_pointwise = self._is_pointwise(binding)
        binding = binding._replace(is_pointwise=is_pointwise, is_users=True)
        case = tuple(n.bit_length() for n in binding.grid) if is_pointwise else binding.shapes, roughly(start)
        short = None if case in cases else cut_down(binding, function, x, len(names))
        is_doubtful = binding.substitute == LAST_RESORT  # it stands on this very x, so its pass is not remembered
        if is_doubtful and (short is None or any(view.queue is not None for view in views.values())):
            raise TraceError("the model catches our errors, and cannot be compared with its trace on this x.")
        if short is None and binding.has_loops and case not in cases:
            raise TraceError("the model loops over more points than can be compared with its trace.")
        if short is not None:
            are_few = bool(cases) or 4 * math.prod(short.grid) > _MOST_WORK
            with np.errstate(all="ignore"):
                probes = _probes(short, views, batch, functools.partial(parameter_rows, start, held, limits), are_few)
                if short.branches and not are_few and all(short.grid):
                    probes += _on_every_path(short, probes, held, limits)
            compare_model(short, function, x, names, probes)
            if len(_passed) >= _MOST_KEPT or len(cases) >= _MOST_KEPT:
                _passed.clear()
            if not is_doubtful:
                _passed.setdefault(kind, (is_pointwise, set()))[1].add(case)
        return binding

    def _is_pointwise(self, binding: Binding) -> bool:
        if not binding.reads or any(step[0] == "array" for step in binding.expression):
            return not binding.reads and binding.form != "real"
        shapes = binding.shapes[0], tuple(n + 1 for n in binding.shapes[0])
        old, new = (traced_again(binding, self._model.function, self._x, len(self._model.names), s) for s in shapes)
        return old is not None and new is not None and old.has_steps_of(new)
