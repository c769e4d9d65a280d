"""From a model that is ready to be called to one that is compiled."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...._arrays.view import Shape
from ...._expr.curves.steps import Program
from ...._trace import TraceError
from ...._trace.driver import LITERALLY
from ...._trace.refusals import Mismatch
from ...kernels.spec import Options
from ...maths.whole_curve import WholeCurve
from ...plan import MOST_SCRATCH, MOST_SERIAL_PARAMETERS
from ...run.calling import HostModel
from ...run.whole_curve import curves_of
from ..host.model import some_starts
from ..host.real_x import for_fits
from ..parameters import Sources
from ..path_probes import rows_for_paths
from ..probes import first_fits, limits_of, parameter_rows, places_in, roughly
from ..signature import Signature
from .checking import NEAR, Comparison, Probes, rows_near
from .tracing import Inputs, Traces, traced

_MOST_KEPT = 256
_FARTHEST = 100  # times its start, for a parameter that may set a length
_LEAST_TO_TRACE = 1000  # fits, whose curves at another x are worth a compile
_passed: dict[object, WholeCurve] = {}


class Compiled(NamedTuple):
    """What a fit remembers: enough to compute its curves at the same x."""

    problem: WholeCurve
    program: Program
    shape: Shape
    digest: bytes

    @property
    def problems(self) -> tuple[WholeCurve, WholeCurve]:
        has_ode = any(step[0] == "ode" for step in self.problem.expression)
        return self.problem, replace(self.problem, may_be_stiff=has_ode)


def _probes(rows: np.ndarray, fits: list[int], inputs: Inputs, x_of: Callable[[int], Any]) -> Probes:
    fits = [fits[k % len(fits)] for k in range(len(rows))]
    places = np.unravel_index(fits, inputs.batch) if inputs.batch else ()
    return Probes(rows, list(map(x_of, fits)), [each[places] for each in inputs.rows()])


def compiled(
    model: Signature, inputs: Inputs, host: HostModel, sources: Sources, options: Options, given: Mapping[str, Any],
    key: object, rounding: float,
) -> Compiled:  # fmt: skip
    """Or it raises `TraceError`. The fits' own inputs go to `sources`.

    `key` is the function's fingerprint, and `rounding` that of the results' type.
    """
    (names, defaults, function), intake = model, sources.intake
    starts = some_starts(sources, options, given.get("tried", given["where"]))
    known = [each for each in starts if (each[0], each[1].tobytes()) in host.known]
    start = (known or starts)[0][1] if starts else np.nan_to_num(first_fits(given["p0"], names, defaults), nan=1)
    fits = [fit for fit, _ in known + starts][:4] or [0]
    held, limits = (
        [start[j] if j in options.fixed else math.nan for j in range(len(names))],
        limits_of(given["bounds"], names),
    )
    free = tuple(j for j in range(len(names)) if j not in options.fixed)

    def checked(way: int) -> tuple[WholeCurve, Traces]:
        trace = traced(function, inputs, len(names), intake.axes.points, intake.is_complex, rounding, way)
        program, problem = trace.program, WholeCurve(trace.program.expression, len(names), free)
        _check_limits(problem, program, function)
        sizes = roughly(
            [
                *start,
                *limits[0],
                *limits[1],
                *program.table[: program.numbers],
                np.nanmax(abs(program.table), initial=0),
            ]
        )
        case = key, problem, program.lengths, rounding, sizes, (start % 1 == 0).tobytes()
        if case not in _passed and 0 not in inputs.batch:
            with np.errstate(all="ignore"):
                rows = rows_near(start, held, limits)
                if not trace.looseness:  # a solver may take minutes far from the start
                    rows = np.vstack([rows, parameter_rows(start.tolist(), held, limits, _some_values(inputs))[1:]])
                if trace.counts:  # the function itself may then ask for all memory
                    rows = rows[(abs(rows) <= _FARTHEST * abs(np.where(rows[0] == 0, 1, rows[0]))).all(axis=1)]
                if trace.branching.branches:
                    rows = np.vstack([rows, rows_for_paths(trace.branching, rows, held, limits, [], [])])
            comparison = Comparison(
                function, names, trace, _probes(rows, fits, inputs, lambda fit: host.of_fit(fit)[0])
            )
            if len(_passed) >= _MOST_KEPT:
                _passed.clear()
            return _passed.setdefault(case, comparison.passed(problem, in_float32=rounding > 1e-10)), trace
        return _passed.get(case, problem), trace

    try:
        problem, trace = checked(True)
    except Mismatch as mismatch:  # perhaps on the other side of a branch cut
        try:
            problem, trace = checked(LITERALLY)
        except TraceError:
            raise mismatch from None
    problem = replace(problem, first_table=len(sources.tables))
    sources.tables += [intake.per_fit(rows, "x", rows.shape[-1:]) for rows in inputs.rows()]
    return Compiled(problem, trace.program, trace.shape, inputs.digest())


def _some_values(inputs: Inputs) -> np.ndarray:
    """Of x, among which a threshold may lie."""
    first = next(iter(inputs.x), None) if isinstance(inputs.x, tuple) else inputs.x
    values = np.asarray(first).ravel() if isinstance(first, np.ndarray) and first.dtype.kind == "f" else np.ones(1)
    return np.nan_to_num(values[places_in(len(values), 256)] if len(values) else np.ones(1), nan=1)


def _check_limits(problem: WholeCurve, program: Program, function: Any) -> None:
    name = getattr(function, "__name__", "the function")
    if problem.size > MOST_SERIAL_PARAMETERS:
        raise TraceError(
            f"{name} mixes its points and has {problem.size} parameters; {MOST_SERIAL_PARAMETERS} compile."
        )
    if (length := problem.scratch_length(program)) > MOST_SCRATCH:
        raise TraceError(
            f"{name} needs {length:,} numbers for one fit's curves and their slopes; {MOST_SCRATCH:,} compile."
        )


def curves_at(
    kept: Compiled | None, function: Any, rows: np.ndarray, inputs: Inputs, along: Shape, is_complex: bool
) -> np.ndarray | None:
    """With the fits' numbers along the first axis. None if the function is to be called instead."""
    if kept is not None and kept.digest == inputs.digest():
        problem, program, shape = replace(kept.problems[1], free=()), kept.program, kept.shape
    elif function is None or len(finite := np.flatnonzero(np.isfinite(rows).all(1))) < _LEAST_TO_TRACE:
        return None
    else:
        fits = finite[places_in(len(finite), NEAR)].tolist()
        try:
            program, shape, *_ = trace = traced(function, inputs, rows.shape[1], None, is_complex, 2.0**-52, True)
            _check_limits(
                problem := WholeCurve(program.expression, rows.shape[1], (), may_be_stiff=True), program, function
            )
            x_of = for_fits(inputs.x, inputs.reading._replace(has_rows=False), inputs.batch, along)
            Comparison(function, (), trace, _probes(rows[fits], fits, inputs, x_of)).passed(problem)
        except TraceError:
            return None
    values = curves_of(problem, program, rows, [each.reshape(len(rows), -1) for each in inputs.rows()])[..., 0]
    values[~np.isfinite(rows).all(1)] = np.nan
    return values.reshape(len(rows), *shape)
