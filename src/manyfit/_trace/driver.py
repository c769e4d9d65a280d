"""Calling a user's function on stand-ins: as it is or substituted, and the order in which to try the ways."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .._expr.in_numpy import evaluate_in_numpy
from .._expr.operations import OPERATIONS
from . import complexes
from .identity import asks_for_types, fingerprint
from .numpy_rules import ARRAY_FUNCTIONS, QUESTIONS, UFUNCS
from .recorder import BaseRecorder
from .refusals import ELEMENTWISE, ComplexOperand, Mismatch, TraceError, as_refusal, raised, run_users, users_line
from .special_rules import SPECIAL_UFUNCS
from .stand_ins import SELECTION, StandIn, Traced
from .vectors import holds_traced

Result = TypeVar("Result")

LITERALLY = 2  # for `substitute`: and with no shortcuts in complex arithmetic, which makes a slower kernel
# And the function may catch our refusals. Only when all else has failed, and never without a comparison on the real x.
LAST_RESORT = 3
AS_IT_IS = 4  # not substituted after all, but a model may branch, as it may in all the ways from True on


class Recorder(BaseRecorder):
    """One try at tracing one function."""

    def compute(self, name: str, *operands: Any) -> Any:
        try:
            for operand in operands:
                kind = type(operand)
                if kind is float or kind is int or (kind is Traced and len(operand.shape) < 2):
                    continue
                if self._is_unrolled(operands):
                    return _rules().computed(self, name, operands)
                if any(type(each) is complexes.Complex for each in operands) and name not in SPECIAL_UFUNCS:
                    return complexes.compute(self, name, *operands)
                break
            if name in UFUNCS:
                return UFUNCS[name](self, *operands)
            if name in SPECIAL_UFUNCS:  # its rule takes real operands, so a complex one is refused under this name
                real = [self.lift(each) if type(each) is complexes.Complex else each for each in operands]
                return SPECIAL_UFUNCS[name](self, *real)
            if name in OPERATIONS:
                return self.apply(name, *operands)
            if name not in ("wofz", "angle"):
                raise TraceError(f"it uses {name}, which manyfit does not have. {ELEMENTWISE}")
        except ComplexOperand:
            pass
        return complexes.compute(self, name, *operands)

    def _is_unrolled(self, operands: Sequence[Any]) -> bool:
        """Whether one is a small array of stand-ins, or the points are broadcast along a further axis."""
        has_axes = False
        for operand in operands:
            if isinstance(operand, Traced | complexes.Complex | np.ndarray):
                has_axes = has_axes or len(operand.shape) > 1
            elif isinstance(operand, StandIn) or holds_traced(operand):
                return True
        if not (has_axes and self.is_model and self.points > 1):
            return False
        shapes = [getattr(operand, "shape", ()) for operand in operands]
        has_points = any(isinstance(each, StandIn) and each.size == self.points for each in operands)
        return has_points and math.prod(np.broadcast_shapes(*shapes)) > self.points

    def array_function(self, function: Any, /, *args: Any, **options: Any) -> Any:
        name, is_numpys = function.__name__, getattr(function, "__module__", "numpy") == "numpy"
        is_known = is_numpys and name in ARRAY_FUNCTIONS and (name != "where" or len(args) > 1)
        operands = args[1:2] if name == "polyval" else args[:1] if name in ("interp", "piecewise") else args
        if is_numpys and name in QUESTIONS and isinstance(args[0], StandIn):
            rule = QUESTIONS[name]
        elif is_known and (name == "select" or not self._is_unrolled(operands)):
            rule = ARRAY_FUNCTIONS[name]
        else:
            rule = _rules().rule_for(function, is_known)
        try:
            return rule(self, *args, **options)
        except ComplexOperand:
            return complexes.compute(self, name, *args)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:  # the rule does not take these arguments
                raise TraceError(f"it uses {name} with arguments that manyfit does not know. {ELEMENTWISE}") from None
            raise

    def ufunc(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.signature is None:
            return self.compute(ufunc.__name__, *operands)
        return _rules().ufunc(self, ufunc, method, *operands, **options)

    def index(self, array: Traced, index: Any) -> Any:
        if isinstance(index, Traced) and index.is_truth and index.shape == array.shape != ():
            return self.selected(array, index)
        if index is ... or (isinstance(index, slice) and index == slice(None)):
            return array
        from .arrays.indexing import indexed

        return indexed(array, index)

    def assigned(self, array: Traced, index: Any, value: Any) -> Traced:
        from .arrays.indexing import assigned

        return assigned(array, index, value)

    def reshape(self, array: Traced, shape: Any) -> Any:
        if self.is_model and (shape != (-1,) or array.size != self.points or self.arrays):
            from .arrays.indexing import reshaped

            return reshaped(array, shape)
        return array.alias(np.broadcast_to(0, array.shape).reshape(*shape).shape)

    def propagate(self, array: Traced) -> None:
        from .arrays.moves import propagate

        propagate(array)

    def iterate(self, array: Any) -> Iterator[Any]:
        from .arrays.loops import iterate

        return iterate(array)

    def call(self, function: Callable[..., Any], *args: Any, substitute: int = False) -> Traced:
        """Call a user's function. What cannot be traced is reported with the user's own line.

        If it fails, the caller may try a fresh recorder with `substitute`, which is slower; see `substitution`.
        """
        return self._call(function, lambda: args, substitute)

    def call_model(
        self, function: Callable[..., Any], make_args: Callable[[], Sequence[Any]], substitute: int
    ) -> Traced:
        """With `substitute` it may branch. Then it is called once for each path, on new arguments."""
        self.is_model = True
        return self._call(function, make_args, substitute)

    def _call(self, function: Callable[..., Any], make_args: Callable[[], Sequence[Any]], substitute: int) -> Traced:
        refusals: list[TraceError] = []
        token, self.is_literal = raised.set(refusals), substitute == LITERALLY
        run: Callable[..., Any] = functools.partial(run_users, function)
        if substitute not in (False, AS_IT_IS):
            run = functools.partial(self._substitution().run, function)

        def one_path() -> Any:
            result = run(*make_args())
            for refusal in refusals:
                # What it did instead need not be what it does with real values.
                if refusal.was_caught_by_user and (refusal.is_branch or substitute != LAST_RESORT):
                    raise refusal
            return result

        try:
            if not (self.is_model and substitute):
                return self._result(one_path())
            from .paths import on_every_path

            return self._result(on_every_path(self, one_path, self.branches))
        except (TraceError, ValueError, MemoryError) as error:
            cause = error if isinstance(error, TraceError) else error.__cause__  # NumPy wraps a failed float()
            if max(getattr(error, "shape", ()), default=0) >= SELECTION:
                cause = TraceError("it counts the points that a mask selects, but each must stand alone.")
            if not isinstance(cause, TraceError):
                raise
            name = getattr(function, "__name__", "the function")
            refusal = TraceError(f"{name} cannot be traced: {cause}{users_line(error)}", is_branch=cause.is_branch)
            raise refusal from None
        finally:
            raised.reset(token)
            self.is_finished = True

    def _substitution(self) -> Any:
        from .substitution import Substitution

        return Substitution(self)

    def _result(self, result: Any) -> Traced:
        if self.is_model and not isinstance(result, Traced) and holds_traced(result):
            result = _rules().as_array(self, result)
        if result is None or type(result) is tuple:
            raise TraceError(f"it returns {'nothing' if result is None else 'a tuple'}; return one array.")
        if self._allows_complex:
            pair = complexes.as_complex(self, result)
            result = self.apply("complex", pair.real, pair.imag)
        lifted = self.lift(result)
        if lifted.shape and lifted.shape[0] >= SELECTION:
            raise TraceError("it returns only some of the points. Use np.where, or make the others NaN in y.")
        return lifted


def _rules() -> Any:
    """Most functions need none of them, and do not wait for the import."""
    from .arrays import rules

    return rules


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
    failed = errors[-len(order) :]
    further = [LITERALLY] * any(isinstance(error, Mismatch) for error in failed)
    further += [AS_IT_IS] * any(getattr(error, "is_branch", False) for error in failed)
    return first_that_works(attempt, further, []) if further and order[0] not in (LITERALLY, AS_IT_IS) else None


def special_function(name: str, *operands: Any) -> Any:
    """The function of scipy.special, for traced values and for arrays, without SciPy."""
    name = "voigt_of_sizes" if name == "voigt_profile" else name  # ready-made models take either sign
    for operand in operands:
        if isinstance(operand, Traced):
            return operand.recorder.compute(name, *operands)
    recorder = Recorder()
    expression = recorder.finish(recorder.compute(name, *map(recorder.input, range(len(operands)))))
    return evaluate_in_numpy(expression, [np.asarray(operand, float) for operand in operands], recorder.numbers, ())
