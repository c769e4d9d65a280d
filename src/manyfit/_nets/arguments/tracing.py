"""Tracing the `step` and `observe` of a rollout, and checking each trace against its function."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._expr.graph import LEAVES, Step, pruned
from ..._trace import Recorder, Traced, TraceError
from ..._trace.arrays.unrolled import as_array, stacked
from ..._trace.checking import Trace, compare, made_up, outcome, uniform
from ..._trace.driver import AS_IT_IS, first_that_works, ways
from ..._trace.identity import fingerprint
from ..._trace.refusals import as_refusal, run_users
from ..._trace.tables import TableRecorder, TableSubstitution
from ..maths.dynamics import VectorFunction
from .memory import carried

_PROBES = 96
_MOST_REMEMBERED = 512

_passed: set[Hashable] = set()


class Role(NamedTuple):
    """What a function is given, and what it must return."""

    name: str
    arguments: dict[str, int]  # their lengths
    results: dict[str, int]

    def parts(self, result: Any) -> Sequence[Any]:
        if len(self.results) == 1:
            return [result]
        if not isinstance(result, tuple | list) or len(result) != len(self.results):
            given = f"{len(result)} values" if isinstance(result, tuple | list) else "one value or none"
            hint = " From Gymnasium's five, done is terminated or truncated." * (given == "5 values")
            raise ValueError(f"{self.name} returns {given}; it must return ({', '.join(self.results)}).{hint}")
        return result

    def entries(self, result: Any, as_array: Callable[[Any], Any]) -> list[Any]:
        """All the numbers that it returned, in turn."""
        entries = []
        for (name, length), part in zip(self.results.items(), self.parts(result), strict=True):
            if part is None or (array := as_array(part)).size != length:
                given = "None" if part is None else f"{array.size} value{'s' * (array.size != 1)}"
                raise ValueError(
                    f"{self.name} returns {given} for {name}, which must have {length} value{'s' * (length != 1)}."
                )
            values = [array[index] for index in np.ndindex(array.shape)] if array.shape else [array]
            entries += [value != 0 for value in values] if name == "done" else values
        return entries

    def split(self, values: Any) -> list[Any]:
        ends = list(itertools.accumulate(self.arguments.values(), initial=0))
        return [values[first:stop] for first, stop in itertools.pairwise(ends)]


def traced(function: Any, role: Role) -> tuple[VectorFunction, list[float]]:
    """With the numbers that it captured. Raises TypeError if no trace of it agrees with it."""
    if not callable(function):
        raise TypeError(f"{role.name} must be a function of ({', '.join(role.arguments)}), not {function!r}.")
    known, errors = fingerprint(function), list[Exception]()
    if known not in _passed:
        _check_forgets(function, role)

    def attempt(substitute: int) -> tuple[VectorFunction, list[float]]:
        recorder = TableRecorder()
        found = _record(recorder, function, role, substitute)
        if (known, found) not in _passed:
            _check(function, role, found, recorder)
            if len(_passed) >= _MOST_REMEMBERED:
                _passed.clear()
            _passed.update([known, (known, found)])
        return found, recorder.numbers

    if (result := first_that_works(attempt, ways(function, known), errors)) is not None:
        return result
    with np.errstate(all="ignore"):  # a fault that real values show too is the function's own, and says so best
        role.entries(function(*role.split(_probes(role)[0].copy())), np.asarray)
    error = errors[-1 if isinstance(errors[-1], TraceError) else 0]
    raise TraceError(
        f"{as_refusal(error, function) or error}\nA rollout runs {role.name} inside a kernel. If it cannot be written "
        "so, loop over forward instead."
    ) from None


def _record(recorder: TableRecorder, function: Any, role: Role, substitute: int) -> VectorFunction:
    """The tracer follows one result through branches. So that is a choice among ours, by further inputs."""
    inputs, outputs = sum(role.arguments.values()), sum(role.results.values())

    def arguments() -> list[Any]:
        return [stacked(recorder, each, 0) for each in role.split([recorder.input(k) for k in range(inputs)])]

    def chosen(*args: Any) -> Traced:
        is_plain = substitute in (False, AS_IT_IS)
        recorder.in_range.clear()
        result = run_users(function, *args) if is_plain else TableSubstitution(recorder).run(function, *args)
        choice, entries = recorder.const(0), role.entries(result, lambda part: as_array(recorder, part))
        for k, entry in enumerate(recorder.unless_out_of_range(entries)):
            choice = recorder.apply("where", recorder.input(inputs + k), entry, choice)
        return choice

    chosen.__name__ = getattr(function, "__name__", role.name)
    steps = recorder.finish(recorder.call_model(chosen, arguments, AS_IT_IS if substitute else False))
    if any(step[0] == "array" for step in steps):
        raise TraceError(f"{chosen.__name__} cannot be traced: it uses a long array. Compute with short vectors only.")
    places: dict[Step, int] = {}
    results = [_with_choice(steps, inputs, inputs + k, places) for k in range(outputs)]
    return _without_unused(list(places), results)


def _with_choice(steps: Sequence[Step], first_choice: int, choice: int, places: dict[Step, int]) -> int:
    """Adds to `places` the steps as they are where that input alone is true, and gives the last one's."""
    moved: list[int] = []
    for name, *operands in steps:
        condition = steps[operands[0]] if name == "where" else ("",)
        if condition[0] == "input" and condition[1] >= first_choice:
            moved.append(moved[operands[1 if condition[1] == choice else 2]])
        else:
            step = (name, *operands) if name in LEAVES else (name, *(moved[k] for k in operands))
            moved.append(places.setdefault(step, len(places)))
    return moved[-1]


def _without_unused(steps: list[Step], results: list[int]) -> VectorFunction:
    steps.append(("all", *results))
    *kept, (_, *moved) = pruned(steps, len(steps) - 1)
    return VectorFunction(tuple(kept), tuple(moved))


def _probes(role: Role) -> np.ndarray:
    """A row of inputs for each call: a third between 0 and 1, a third near zero, and the rest of any size."""
    third = _PROBES // 3, sum(role.arguments.values())
    count = third[0] * third[1]
    return np.concatenate([uniform(count), 0.4 * uniform(count, 1) - 0.2, made_up(count, 2)]).reshape(-1, third[1])


def _called(function: Any, role: Role, probe: np.ndarray) -> np.ndarray | None:
    return outcome(lambda each: role.entries(function(*role.split(each)), np.asarray), probe.copy())


def _check_forgets(function: Any, role: Role) -> None:
    """Comparing results would miss a counter that matters only late, or a draw that matters only seldom."""
    if fault := carried(function, lambda probe: _called(function, role, probe), _probes(role)):
        raise TraceError(
            f"{getattr(function, '__name__', role.name)} cannot be traced: {fault}. A rollout runs {role.name} inside "
            "a kernel, where only the state lasts. Keep counters and earlier values in the state, and draw random "
            "numbers beforehand, into the first states; or loop over forward instead."
        )


def _check(function: Any, role: Role, found: VectorFunction, recorder: Recorder) -> None:
    probes = _probes(role)
    expected = np.full((len(probes), len(found.results)), np.nan)
    for row, values in zip(expected, probes, strict=True):
        real = _called(function, role, values)
        row[:] = np.nan if real is None else real
    names = [f"{name}[{k}]" for name, length in role.arguments.items() for k in range(length)]
    for place, column in zip(found.results, expected.T, strict=True):
        trace = Trace(pruned(found.steps, place), recorder.numbers, (), recorder.precision)
        compare(function, trace, list(probes.T[..., None]), column[:, None], names)
