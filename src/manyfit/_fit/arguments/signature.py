"""A user's function or formula: its parameters' names, and how to call it on traced values."""

import contextlib
import inspect
import numbers
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._trace import Traced, formula
from ..maths.problem import MOST_PARAMETERS
from .parameters import row_length

RESULT_COLUMNS = ("chi2", "n_points", "dof", "n_iter", "status")


class Signature(NamedTuple):
    names: tuple[str, ...]
    defaults: tuple[float, ...]
    function: Callable[..., Any]  # of x and the parameters, all traced or x concrete


class FormulaFunction:
    """A formula as f(x, *params). `predictors` maps its names to the keys of x, or is None if x is one array."""

    def __init__(self, text: str, names: tuple[str, ...], predictors: dict[str, Any] | None) -> None:
        self.text, self._names, self.columns = text, names, predictors
        self.predictors = None if predictors is None else tuple(predictors.values())

    def __call__(self, x: Any, *parameters: Traced) -> Traced:
        recorder = parameters[0].recorder
        if self.columns is None and isinstance(x, Sequence):
            raise ValueError("a formula's predictors need names. Pass x as a mapping such as {'u': u, 'v': v}.")
        given = {"x": x} if self.columns is None else {name: x[key] for name, key in self.columns.items()}
        values = {name: recorder.lift(value) for name, value in given.items() if value is not None}
        return formula.parse(self.text).trace(recorder, values | dict(zip(self._names, parameters, strict=True)))


class _Inspected(NamedTuple):
    names: tuple[str, ...]
    defaults: tuple[float, ...]  # 1 where there is none
    required: int
    usual: int  # all but the trailing ones whose defaults are not numbers
    has_rest: bool


_signatures: weakref.WeakKeyDictionary[Any, _Inspected] = weakref.WeakKeyDictionary()


def _signature(function: Callable[..., Any]) -> _Inspected:
    with contextlib.suppress(KeyError, TypeError):
        return _signatures[function]
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    named = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)][1:]
    is_number = [isinstance(each.default, numbers.Real) and not isinstance(each.default, bool) for each in named]
    required = sum(each.default is each.empty for each in named)
    signature = _Inspected(
        names=tuple(each.name for each in named),
        defaults=tuple(float(each.default) if number else 1.0 for each, number in zip(named, is_number, strict=True)),
        required=required,
        usual=next((k for k in range(required, len(named)) if not is_number[k]), len(named)),
        has_rest=any(each.kind == each.VAR_POSITIONAL for each in parameters),
    )
    with contextlib.suppress(TypeError):
        _signatures[function] = signature
    return signature


def _from_function(function: Callable[..., Any], p0: Any) -> Signature:
    names, defaults, required, count, has_rest = _signature(function)
    if isinstance(p0, Mapping):
        for name in p0:
            if name in names:
                count = max(count, names.index(name) + 1)
            elif has_rest and re.fullmatch("p[0-9]{1,9}", str(name)):
                count = max(count, len(names) + int(name[1:]) + 1)
    elif p0 is not None:
        count = row_length(p0)
        if count < required or (count > len(names) and not has_rest):
            raise ValueError(
                f"p0 gives {count} values for each fit, but the model's parameters are {', '.join(names)}."
            )
    if has_rest and not count:
        raise ValueError("the model takes *args, so p0 must say how many parameters there are.")
    _check_count(count)
    extra = range(count - len(names))
    return Signature((*names[:count], *(f"p{k}" for k in extra)), (*defaults[:count], *(1.0 for _ in extra)), function)


def _from_formula(text: str, x: Any, p0: Any) -> Signature:
    parsed = formula.parse(text)
    is_named = hasattr(x, "keys") and len(getattr(x, "shape", (0, 0))) == 2
    keys = {formula.normal_name(str(key)): key for key in x} if is_named else {"x": None}
    used = {name: keys[name] for name in parsed.names if name in keys}
    names = tuple(name for name in parsed.names if name not in keys)
    if not used and len(names) > 1:
        raise ValueError(
            f"the formula {text!r} uses no predictor; they are named {', '.join(keys)}. "
            "To name them otherwise, pass x as a mapping such as {'t': t}."
        )
    _check_count(len(names))
    if p0 is not None and not isinstance(p0, Mapping) and (count := row_length(p0)) != len(names):
        raise ValueError(f"p0 gives {count} values for each fit, but the formula's parameters are {', '.join(names)}.")
    return Signature(names, (1.0,) * len(names), FormulaFunction(text, names, used if is_named else None))


def _check_count(count: int) -> None:
    if not count:
        raise ValueError("the model has no parameters. Write it as f(x, a, b, ...).")
    if count > MOST_PARAMETERS:
        raise ValueError(
            f"the model has {count} parameters, and manyfit takes up to {MOST_PARAMETERS}. "
            "Fit parts of it separately, or use scipy.optimize.least_squares."
        )


def describe(model: Any, x: Any, p0: Any) -> Signature:
    """`p0` is as `plain_row` returns it."""
    if isinstance(model, str):
        described = _from_formula(model, x, p0)
    elif callable(model):
        described = _from_function(model, p0)
    else:
        raise TypeError(
            f'model must be a function f(x, *params) or a formula such as "a*x + b", not {type(model).__name__}.'
        )
    names = described.names
    for place, name in enumerate(names):
        if name in RESULT_COLUMNS or name in names[:place] or (name.endswith("_stderr") and name[:-7] in names):
            raise ValueError(f"the parameter name {name!r} is taken by another column of the result. Rename it.")
    return described
