"""The recorder for a model of the whole curve."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..._expr.curves.steps import LARGEST_INTEGER, Program
from ..._expr.graph import Expression, Step
from ..complexes import Complex
from ..driver import Recorder
from ..numpy_rules import ARRAY_FUNCTIONS, FOLDS, QUESTIONS
from ..refusals import ComplexOperand, TraceError
from ..special_rules import SPECIAL_UFUNCS
from ..stand_ins import SELECTION, Shape, StandIn, Traced
from ..vectors import Rows, holds_traced
from . import indexing
from .control.substitution import CurveSubstitution
from .finishing import program_of
from .graph import Graph
from .library import fourier, rule_for
from .library.arrays import in_shape, stack
from .stand_ins import COMPUTED, Listed, as_array, axes_of, broadcast, count_of, ravelled, static

_LONGEST_WRITTEN_OUT = 512  # of an array whose entries Python goes through
_KEEP_TRACED = frozenset(
    {"asarray", "copy", "copyto", "putmask", "transpose", "zeros_like", "ones_like", "empty_like", "full_like"}
)


class CurveRecorder(Recorder):
    """`rounding` is the relative error that the values of x have."""

    mixes = True

    def __init__(self, points: int, rounding: float, *, allows_complex: bool = False) -> None:
        super().__init__(points, allows_complex=allows_complex)
        self.graph = Graph(rounding)
        self.steps, self.numbers = self.graph.steps, self.graph.numbers
        self.open_turns: list[int] = []  # of the loops whose bodies are being traced
        self.masks: dict[int, Traced] = {}  # by the length of what they select
        self.spectra: dict[tuple[int, int], Any] = {}
        self.seamless: set[int] = set()  # steps of our own rules, whose branches meet without a jump
        # The tolerance of its loosest integral, and how far the function's own solvers may be off.
        self.tolerance = self.looseness = 0.0
        self._late_visits: dict[object, int] = {"names": 2**30}  # once the function has returned
        self.substitution = CurveSubstitution(self)

    def _substitution(self) -> CurveSubstitution:
        return self.substitution

    def name(self) -> int:
        """Paths that make the same variables give them the same names, and so share the loops that follow."""
        visits = self.path.visits if self.path else self._late_visits
        visits["names"] = count = visits.get("names", 0) + 1
        return self.graph.place("name", count)

    def turn(self, count: int) -> int:
        return self.graph.place("turn", self.name(), count)

    def column(self, number: int, shape: Shape) -> Traced:
        """One of a fit's own inputs, which has a value for each of its points."""
        g = self.graph
        memory = g.place("column", g.shape([math.prod(shape)]), g.whole(number))
        return Traced(self, g.place("load", memory, ravelled(g, axes_of(g, shape), shape)), shape)

    def place(self, step: Step) -> int:
        return (
            self.graph.number(step[1])
            if step[0] == "const"
            else self.graph.place(*step)
            if step[0] == "input"
            else self.graph.make(*step)
        )

    def gathered(self, value: Any) -> Any:
        """A list that holds stand-ins, as an array."""
        if isinstance(value, Listed):
            return value.copy()
        if holds_traced(value) or (hasattr(value, "turn_at") and holds_traced(value := list(value))):
            return stack(self, tuple(value))
        return np.array(tuple(value)) if isinstance(value, Rows) else value

    def lift(self, operand: Any) -> Traced:
        if isinstance(operand, StandIn | list | tuple) and isinstance(operand := self.gathered(operand), StandIn):
            return super().lift(operand)
        g = self.graph
        if type(operand) in (int, float):
            if type(operand) is int and operand >= SELECTION and operand < 2 * COMPUTED:
                raise TraceError("it reads the shape of an array whose length is computed. Use len().")
            return Traced(
                self,
                g.whole(operand) if type(operand) is int and abs(operand) < LARGEST_INTEGER else g.number(operand),
                (),
            )
        self.has_labels |= hasattr(operand, "iloc")
        if (array := np.asarray(operand)).dtype.kind == "c":
            raise ComplexOperand()
        if array.dtype.kind not in "biuf" or np.ma.is_masked(operand):
            raise TraceError(f"it computes with a {type(operand).__name__}, where only numbers and plain arrays work.")
        self.computes_in(array.dtype)
        return Traced(self, g.tabulated(array, axes_of(g, array.shape)), array.shape, array.dtype.kind == "b")

    def apply(self, name: str, *operands: Any) -> Traced:
        values = list(map(self.lift, operands))
        return Traced(
            self, self.graph.make(name, *(each.place for each in values)), broadcast(*(each.shape for each in values))
        )

    def constant(self, value: Traced) -> Any:
        g, place = self.graph, value.place
        axes = g.axes_in(place)
        if not g.is_known[place] or len(axes) < len(g.free[place]) or max(value.shape, default=0) >= SELECTION:
            return None
        positions = np.indices(value.shape, sparse=True)
        real = g.in_numpy(place, {axis: positions[-1 - k] for axis, k in axes.items()})
        return np.array(
            np.broadcast_to(real, value.shape), bool if value.is_truth else int if g.is_integer(place) else float
        )

    def real_or_none(self, value: Any) -> Any:
        """As an array, unless it depends on a parameter or a loop's turn."""
        value = self.gathered(value)
        if isinstance(value, Complex):
            real, imag = self.constant(value.real), self.constant(value.imag)
            return None if real is None or imag is None else real + 1j * imag
        return self.constant(self.lift(value)) if isinstance(value, StandIn) else np.asarray(value)

    def real(self, value: Any) -> Any:
        """With real values for the stand-ins in it, which must have them."""
        if isinstance(value, Mapping):
            return {key: self.real(each) for key, each in value.items()} if holds_traced([*value.values()]) else value
        if holds_traced(value):
            return (list if isinstance(value, list) else tuple)(map(self.real, value))
        if isinstance(value, StandIn) and (value := self.real_or_none(value)) is None:
            raise TraceError("a parameter reaches an argument that must be a constant.")
        return value[()] if type(value) is np.ndarray and not value.shape else value

    def is_real(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(type(each) is float or self.is_real(each) for each in value)
        if isinstance(value, Complex):
            return self.is_real([value.real, value.imag])
        if not isinstance(value, StandIn):
            return not hasattr(value, "recorder")
        g, place = self.graph, self.lift(value).place
        return (
            g.is_known[place]
            and len(g.axes_in(place)) == len(g.free[place])
            and max(value.shape, default=0) < SELECTION
        )

    def compute(self, name: str, *operands: Any) -> Any:
        operands = tuple([self.gathered(each) if isinstance(each, list | tuple) else each for each in operands])
        first, g = operands[0], self.graph
        if name == "where" and not any(map(np.iscomplexobj, operands)):
            return ARRAY_FUNCTIONS[name](self, *operands)
        if isinstance(first, Traced) and g.is_integer(first.place):
            if name in ("trunc", "ceil"):
                return first.copy()
            divisor = self.real_or_none(operands[1]) if name in ("floor_divide", "remainder") else None
            if divisor is not None and divisor.dtype.kind == "i" and not divisor.shape and divisor > 0:
                return self.apply("quotient" if name == "floor_divide" else "modulo", first, int(divisor))
        is_extreme = name in ("maximum", "minimum") and not any(map(np.iscomplexobj, operands))
        if is_extreme and all(g.is_integer(self.lift(each).place) for each in operands):
            return self.apply("most" if name == "maximum" else "least", *operands)
        before, result = len(self.steps), super().compute(name, *operands)
        self.seamless.update(range(before, len(self.steps)) if name in SPECIAL_UFUNCS or name == "logaddexp" else ())
        if name == "multiply" and self.spectra:
            fourier.note_product(self, first, operands[1], result)
        return result

    def _is_unrolled(self, operands: Any) -> bool:
        return False

    def array_function(self, function: Any, /, *args: Any, **options: Any) -> Any:
        name, is_numpys = function.__name__, getattr(function, "__module__", "numpy") == "numpy"
        if is_numpys and name in QUESTIONS:
            return QUESTIONS[name](
                self, as_array(self, args[0]) if name != "result_type" else args[0], *args[1:], **options
            )
        if name not in _KEEP_TRACED and self.is_real([*args, *options.values()]):
            found = function(*self.real(args), **self.real(options))
            return self._lifted(found) if holds_traced([*args, *options.values()]) else found
        rule = rule_for(np.nonzero if name == "where" and len(args) == 1 else function)
        if rule is None and is_numpys and name in ARRAY_FUNCTIONS:
            first = args[0] if name in ("select", "polyval") else self.gathered(args[0])
            if name == "polyval" and np.ndim(first := self.gathered(first)):
                first = list(first)
            rule, args = ARRAY_FUNCTIONS[name], (first, *args[1:])
        before, result = len(self.steps), self.by_rule(rule, name, args, options)
        self.seamless.update(range(before, len(self.steps)) if name == "sinc" else ())
        return result

    def _lifted(self, found: Any) -> Any:
        if type(found) in (tuple, list):
            return type(found)(map(self._lifted, found))
        return (
            as_array(self, found)
            if isinstance(found, np.ndarray | np.number) and found.dtype.kind in "biufc"
            else found
        )

    def by_rule(self, rule: Any, name: str, args: Any, options: Any) -> Any:
        if rule is None:
            raise TraceError(f"it passes values that depend on parameters to {name}, which manyfit does not know.")
        try:
            return rule(self, *args, **options)
        except ComplexOperand:
            if name not in ARRAY_FUNCTIONS or name == "interp":
                raise
            return super().compute(name, *args)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                raise TraceError(f"it uses {name} with arguments that manyfit does not know.") from None
            raise

    def ufunc(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name, (out,), where = ufunc.__name__, options.pop("out", (None,)), options.pop("where", True)
        self.computes_in(options.pop("dtype", None))
        if method == "reduce" and name in FOLDS:
            result = self.array_function(getattr(np, FOLDS[name]), *operands, **{"axis": 0} | options)
        elif method == "accumulate":
            label = {"add": "cumsum", "multiply": "cumprod"}.get(name, f"{name}.accumulate")
            result = self.by_rule(rule_for(ufunc, label), label, operands, {"axis": 0} | options)
        elif method not in ("__call__", "outer") or options or (ufunc.signature and name != "matmul"):
            raise TraceError(f"it uses {name}.{method.strip('_')} in a way that manyfit does not know.")
        elif method == "outer":
            a, b = (as_array(self, each) for each in operands)
            result = self.compute(name, a[(..., *[None] * b.ndim)], b)
        else:
            result = self.array_function(np.matmul, *operands) if name == "matmul" else self.compute(name, *operands)
        if where is not True:
            result = np.where(where, result, np.nan if out is None else out)
        if not isinstance(out, StandIn):  # Python's `y += …` takes the result for y
            return result if out is None else in_shape(as_array(self, result), out.shape)
        out[...] = result  # type: ignore[index]
        return out

    def vectorized(self, real: Any, function: Any, *args: Any, **options: Any) -> Any:
        return self.substitution.hooks.vectorized(real, function, *args, **options)

    def index(self, array: Traced, index: Any) -> Any:
        return indexing.indexed(array, index)

    def assigned(self, array: Traced, index: Any, value: Any) -> Traced:
        return indexing.assigned(array, index, value)

    def reshape(self, array: Traced, shape: Any) -> Any:
        return indexing.reshaped(array, shape)

    def iterate(self, array: Any) -> Iterator[Any]:
        if static(array.shape[:1])[0] > _LONGEST_WRITTEN_OUT:
            raise TraceError(f"it goes through {len(array):,} values one by one, where no loop of the kernel can.")
        return (array[k] for k in range(len(array)))

    def selected(self, array: Traced, mask: Traced) -> Traced:
        self.masks.setdefault(SELECTION + mask.place, mask.copy())
        return Traced(self, array.place, (SELECTION + mask.place,), array.is_truth)

    def count(self, length: int) -> Any:
        return np.sum(self.masks[length]) if length in self.masks else Traced(self, count_of(self.graph, length), ())

    def spelt_out(self, value: Traced) -> Expression:
        return (("place", value.place),)

    def inputs_of(self, value: Traced) -> list[Shape]:
        return [] if self.graph.is_known[value.place] else [()]

    def decide(self, condition: Traced) -> bool:
        if not self.is_finished:
            return super().decide(condition.reshape(()) if condition.shape else condition)
        with contextlib.suppress(LookupError):  # it was kept, and its parameters are NaN now
            inputs = (k for k, step in enumerate(self.steps) if step[0] == "input")
            return bool(self.graph.in_numpy(condition.place, dict.fromkeys(inputs, np.array(math.nan))))
        return False

    def _result(self, result: Any) -> Traced:
        result = self.gathered(result) if type(result) is not tuple else result
        if isinstance(result, Traced | Complex) and result.ndim == 1 and result.shape[0] >= COMPUTED and self.points:
            result = in_shape(result, (self.points,))
        return super()._result(result)

    def program(self, result: Traced) -> Program:
        return program_of(result)
