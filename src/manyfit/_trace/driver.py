"""Calling a user's function on stand-ins: as it is or substituted, and the order in which to try the ways."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._expr.in_numpy import evaluate_in_numpy
from .._expr.operations import OPERATIONS
from . import complexes
from .identity import asks_for_types, fingerprint
from .numpy_rules import ARRAY_FUNCTIONS, UFUNCS
from .recorder import SELECTION, BaseRecorder, Traced
from .refusals import ELEMENTWISE, ComplexOperand, Mismatch, TraceError, as_refusal, raised, run_users, users_line
from .special_rules import SPECIAL_UFUNCS

Result = TypeVar("Result")

LITERALLY = 2  # for `substitute`: and with no shortcuts in complex arithmetic, which makes a slower kernel
# And the function may catch our refusals. Only when all else has failed, and never without a comparison on the real x.
LAST_RESORT = 3


class Recorder(BaseRecorder):
    """One try at tracing one function."""

    def compute(self, name: str, *operands: Any) -> Any:
        try:
            if name in UFUNCS:
                return UFUNCS[name](self, *operands)
            if name in SPECIAL_UFUNCS:
                return SPECIAL_UFUNCS[name](self, *operands)
            if name in OPERATIONS:
                return self.apply(name, *operands)
            if name not in ("wofz", "angle"):
                raise TraceError(f"it uses {name}, which manyfit does not have. {ELEMENTWISE}")
        except ComplexOperand:
            pass
        return complexes.compute(self, name, *operands)

    def array_function(self, function: Any, /, *args: Any, **options: Any) -> Any:
        name = function.__name__
        if name not in ARRAY_FUNCTIONS or function.__module__ != "numpy":
            raise TraceError(f"it uses {name}, which mixes points or is unknown to manyfit. {ELEMENTWISE}")
        try:
            return ARRAY_FUNCTIONS[name](self, *args, **options)
        except ComplexOperand:
            return complexes.compute(self, name, *args)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:  # the rule does not take these arguments
                raise TraceError(f"it uses {name} with arguments that manyfit does not know. {ELEMENTWISE}") from None
            raise

    def call(self, function: Callable[..., Any], *args: Any, substitute: int = False) -> Traced:
        """Call a user's function. What cannot be traced is reported with the user's own line.

        If it fails, the caller may try a fresh recorder with `substitute`, which is slower; see `substitution`.
        """
        refusals: list[TraceError] = []
        token, self.is_literal = raised.set(refusals), substitute == LITERALLY
        try:
            traceable = function
            if substitute:
                from .substitution import Substitution

                substitution = Substitution(self)
                traceable, args = substitution.of_model(function), tuple(map(substitution, args))
            result = run_users(traceable, *args)
            for refusal in refusals:
                # What it did instead need not be what it does with real values.
                if refusal.was_caught_by_user and (refusal.is_branch or substitute != LAST_RESORT):
                    raise refusal
            return self._result(result)
        except (TraceError, ValueError, MemoryError) as error:
            cause = error if isinstance(error, TraceError) else error.__cause__  # NumPy wraps a failed float()
            if max(getattr(error, "shape", ()), default=0) >= SELECTION:
                cause = TraceError("it counts the points that a mask selects, but each must stand alone.")
            if not isinstance(cause, TraceError):
                raise
            name = getattr(function, "__name__", "the function")
            raise TraceError(f"{name} cannot be traced: {cause}{users_line(error)}") from None
        finally:
            raised.reset(token)

    def _result(self, result: Any) -> Traced:
        if result is None or isinstance(result, tuple):
            raise TraceError(f"it returns {'nothing' if result is None else 'a tuple'}; return one array.")
        if self._allows_complex:
            pair = complexes.as_complex(self, result)
            result = self.apply("complex", pair.real, pair.imag)
        lifted = self.lift(result)
        if lifted.shape and lifted.shape[0] >= SELECTION:
            raise TraceError("it returns only some of the points. Use np.where, or make the others NaN in y.")
        return lifted


def ways(function: Any, known: tuple[Any, ...] | None = None) -> tuple[bool, bool]:
    """The values of `substitute` to try in turn. Only a substituted function is told the truth about types.

    `known` is its fingerprint, if the caller has that.
    """
    return (True, False) if asks_for_types(fingerprint(function) if known is None else known) else (False, True)


def is_fatal(error: Exception) -> bool:
    """A broken invariant of our own, which no other way of tracing may hide."""
    return isinstance(error, AssertionError | NameError) and as_refusal(error, None) is None


def first_that_works(attempt: Callable[[int], Result], order: Sequence[int], errors: list[Exception]) -> Result | None:
    """Call `attempt` with each value of `substitute` in `order`. What it raises for them is added to `errors`."""
    for substitute in order:
        try:
            return attempt(substitute)
        except Exception as error:
            if is_fatal(error):
                raise
            errors.append(error)
    if any(isinstance(error, Mismatch) for error in errors[-len(order) :]):
        with contextlib.suppress(Exception):
            return attempt(LITERALLY)
    return None


def special_function(name: str, *operands: Any) -> Any:
    """The function of scipy.special, for traced values and for arrays, without SciPy."""
    name = "voigt_of_sizes" if name == "voigt_profile" else name  # ready-made models take either sign
    for operand in operands:
        if isinstance(operand, Traced):
            return operand.recorder.compute(name, *operands)
    recorder = Recorder()
    expression = recorder.finish(recorder.compute(name, *map(recorder.input, range(len(operands)))))
    return evaluate_in_numpy(expression, [np.asarray(operand, float) for operand in operands], recorder.numbers, ())
