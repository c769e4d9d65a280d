"""Tracing a model's own guess, and comparing a user's with its trace."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._arrays.view import noting_reads
from ..._expr.graph import LEAVES, Expression
from ..._expr.operations import OPERATIONS
from ..._trace import TraceError
from ..._trace.checking import Trace, compare, made_up, outcome
from ..._trace.identity import fingerprint
from ..._trace.refusals import as_refusal
from ..kernels.spec import Options
from ..kernels.starts.guess import GuessRecorder
from .intake import Columns, Intake
from .parameters import Sources
from .predictors import Binding, Read, unpacked
from .probes import MOST_POINTS, made_up_x, one_fits, users_parts

_MOST_KEPT = 256
_passed: set[object] = set()


def _x_of(parts: dict[Any, Any]) -> Any:
    is_tuple = all(isinstance(key, int) for key in parts)
    return parts[None] if None in parts else tuple(parts[key] for key in sorted(parts)) if is_tuple else parts


def _trace(guess: Callable[..., Any], binding: Binding, points: int, numbers: list[float]) -> Trace:
    recorder = GuessRecorder(points)
    recorder.numbers = numbers
    parts = {key: recorder.input(1 + k, (points,)) for k, (key, which) in enumerate(binding.reads) if which is None}
    expression = recorder.finish(recorder.call(guess, _x_of(parts), recorder.input(0, (points,))))
    return Trace(expression, numbers, recorder.arrays, recorder.precision)


def with_guess(
    sources: Sources,
    options: Options,
    columns: Columns,
    binding: Binding | None,
    x: Any,
    reading: Any,
    given: Mapping[str, Any],
) -> tuple[Options, Columns, str | None]:
    """The options with the model's guess, the columns with any more that it reads, and why it is slow, if it is.

    A model that is called has no `binding`, but a `reading` of x.
    """
    model, intake = given["model"], sources.intake
    if binding is None or binding.form == "real":
        binding, x_columns = _reading_x(intake, x)
        columns = columns + x_columns
    try:
        return options._replace(guess=_traced_guess(sources, columns, model, options, binding)), columns, None
    except Exception as error:
        if not users_parts(model) or (refusal := as_refusal(error, model._guess)) is None:
            raise
    from .host.guess import guessed_on_host, without_users_parts
    from .host.real_x import on_host, readings

    x = on_host(x)
    reading = reading or readings(x, intake.axes.batch, intake.axes.of_points)[0]
    has_own = any(part._guess for part in users_parts(model))
    found = guessed_on_host(intake, columns, model, x, reading, given["where"]) if has_own else {}
    start = [
        sources.one_each(found[name], "the guess") if source.kind == "prepared" and name in found else source
        for name, source in zip(model.names, options.start, strict=True)
    ]
    guess = None
    if len(model._parts) > len(users_parts(model)) and binding.reads and not intake.is_complex:
        guess = _traced_guess(sources, columns, without_users_parts(model), options, binding)
    else:
        start = [sources.number(1.0) if source.kind == "prepared" else source for source in start]
    reason = f"the model's guess is called on the host for each fit, unless you pass p0: {refusal}"
    return options._replace(start=tuple(start), guess=guess), columns, reason if has_own else None


def _reading_x(intake: Intake, x: Any) -> tuple[Binding, Columns]:
    """For a model that has no columns of x. It reads nothing unless every predictor has a value for each point."""
    try:
        parts = {} if x is None else unpacked(x, None)
        columns = [each for part in parts.values() for each in intake.arrange(intake.take(part, "x"), "x", "x")]
    except (TypeError, ValueError):
        parts, columns = {}, []
    return Binding((), [], [], tuple(map(Read, parts)), (), False), columns


def _traced_guess(sources: Sources, columns: Columns, model: Any, options: Options, binding: Binding) -> Expression:
    """The numbers that it captures go to `sources`."""
    axes, size = sources.intake.axes, len(model.names)
    if (not binding.expression and not binding.reads) or sources.intake.is_complex:
        raise (TraceError if users_parts(model) else ValueError)(
            "a model's own guess needs real y, and an x that the model reads point by point. Pass p0."
        )
    is_overruled = bool(options.ties) or any(source.kind != "prepared" for source in options.start)
    guess = model._guess_under(options.loss, is_overruled)
    expression, _, arrays, _ = _trace(guess, binding, max(2, axes.length), sources.numbers)
    if arrays:
        raise TraceError("it uses an array of its own. Compute it from x and y alone.")
    if len(expression[-1]) - 1 != size:
        raise ValueError(f"the model's guess must return {size} numbers, computed from x and y alone.")
    guesses = [part._guess for part in users_parts(model) if part._guess]
    if guesses and (key := (expression, *map(fingerprint, guesses))) not in _passed:
        with noting_reads():  # a check, which a replay may leave out
            probes = _probes(columns, len(axes.batch), binding)
        for y, values in probes:
            for each in guesses:
                _compare(each, binding, y, values)
        if len(_passed) >= _MOST_KEPT:
            _passed.clear()
        _passed.add(key)
    return expression


def _probes(all_columns: Columns, batch_axes: int, binding: Binding) -> list[tuple[np.ndarray, dict[Any, np.ndarray]]]:
    """Made-up curves, and the points that are present of the first fit, if they are at hand."""
    keys = [key for key, which in binding.reads if which is None]
    curves = 5 * np.exp(-(np.linspace(-2, 3, 50) ** 2)) + 0.1, made_up(50, len(keys)), -made_up(50, len(keys))
    probes = list(zip(curves, made_up_x(dict.fromkeys(keys, (50,))), strict=True))
    first = [0] * batch_axes
    columns = [(role, one_fits(view, first, MOST_POINTS)) for role, view in all_columns if role != "array"]
    known = [(role, values) for role, values in columns if values is not None]
    if len(known) == len(columns):
        is_there = np.all([values == 0 if role == "mask" else np.isfinite(values) for role, values in known], axis=0)
        y, *reads = (values[is_there] for role, values in known if role in ("y", "x"))
        x = {key: values for (key, which), values in zip(binding.reads, reads, strict=True) if which is None}
        probes = [(y, x), *probes] if len(y) > 1 else probes
    return probes


def _compare(guess: Callable[..., Any], binding: Binding, y: np.ndarray, x: dict[Any, np.ndarray]) -> None:
    reductions: dict[str, Callable[..., Any]] = {
        "sum": lambda values: np.broadcast_to(values, y.shape).sum(),
        "min": np.min,
        "max": np.max,
        "at_largest": lambda values, key: np.broadcast_to(values, y.shape)[np.argmax(key)],
        "tuple": lambda *values: np.array(values, float),
    }
    trace = _trace(guess, binding, len(y), [])
    expected = outcome(guess, _x_of({key: values.copy() for key, values in x.items()}), y.copy())
    is_known = {step[0] for step in trace.expression} <= {*LEAVES, *OPERATIONS, *reductions, "segment", "lookup"}
    if is_known and expected is not None and expected.shape == (len(trace.expression[-1]) - 1,):
        reads = [x[key] if which is None else math.nan for key, which in binding.reads]
        compare(guess, trace, [y, *reads], expected, reductions=reductions)
