"""Formulas such as "a*exp(-k*x) + c": parsed against a list of allowed forms, and never evaluated as Python."""

import ast
import functools
import importlib.util
import keyword
import math
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._expr.operations import OPERATIONS
from .numpy_rules import ARRAY_FUNCTIONS, MATH_NAMES, UFUNCS
from .recorder import BaseRecorder, Traced
from .special_rules import BESSEL_FUNCTIONS, SPECIAL_UFUNCS

LONGEST = 10_000  # characters
DEEPEST = 300  # operations inside one another; a sum of n terms is n deep

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: operator.pow, ast.Mod: operator.mod, ast.USub: operator.neg, ast.UAdd: operator.pos,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
_NEED_SCIPY = {
    **{name: len(each.slopes) for name, each in OPERATIONS.items() if each.in_formulas and each.library != "numpy"},
    **dict.fromkeys(("loggamma", "factorial", "exp1", "lambertw", "i0", "i1", "y0", "y1", "k0", "k1", "k0e", "k1e"), 1),
    **dict.fromkeys(BESSEL_FUNCTIONS, 2),
}
_ARITIES = {
    **_NEED_SCIPY,
    **{name: len(each.slopes) for name, each in OPERATIONS.items() if each.in_formulas and each.library == "numpy"},
    **dict.fromkeys(("exp2", "log2", "log10", "sinc", "deg2rad", "rad2deg", "sign", "ceil", "erfcx", "expit"), 1),
    **dict.fromkeys(("logit", "ndtr", "log_ndtr", "dawsn", "erfi", "exprel"), 1),
    **dict.fromkeys(("minimum", "maximum", "heaviside", "xlogy", "xlog1py"), 2),
    **dict.fromkeys(("clip", "voigt_profile"), 3),
}
_ALIASES = MATH_NAMES | {"abs": "absolute", "ln": "log", "min": "minimum", "max": "maximum"}
_ALIASES |= {"digamma": "psi", "lgamma": "gammaln", "jn": "jv"}
_MODULES = ("np", "numpy")
_FILE = "<manyfit formula>"


def normal_name(name: str) -> str:
    """A name as a formula holds it: Python reads the micro sign as the letter mu, for one."""
    return unicodedata.normalize("NFKC", name)


class Formula:
    """`names` are all but `pi` and the functions, in order of first appearance."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > LONGEST:
            raise ValueError(f"the formula has {len(text):,} characters; the most is {LONGEST:,}. Pass a function.")
        source = " ".join(text.replace("^", "**").split())
        try:
            if "#" in source:
                raise SyntaxError("it has a #")
            with warnings.catch_warnings():
                # As narrow as this, the filter does no harm if threads restore each other's and leave it in place.
                warnings.filterwarnings("ignore", module=_FILE)
                self._tree = ast.parse(source, _FILE, "eval").body
        except (RecursionError, MemoryError):
            raise self._error(f"is nested more than {DEEPEST} deep") from None
        except (SyntaxError, ValueError) as error:
            if "too many nested" in str(error):
                raise self._error("is nested more than 200 brackets deep") from None
            hint = "Leave out the left-hand side" if "=" in text else "Write every product with *"
            if reserved := [word for word in re.findall(r"\w+", source) if keyword.iskeyword(word)]:
                hint = f"Python reserves the word {reserved[0]}, so choose another name"
            cause = getattr(error, "msg", error)
            raise self._error(f'is not valid ({cause}). {hint}, as in "a*exp(-k*x) + c"') from None
        found: dict[str, None] = {}
        self._check(self._tree, found, 0)
        self.names = tuple(found)

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"the formula {self.text if len(self.text) < 200 else self.text[:200] + '…'!r} {problem}.")

    def _check(self, node: ast.expr, found: dict[str, None], depth: int) -> None:
        if depth > DEEPEST:
            raise self._error(f"is nested more than {DEEPEST} deep")
        match node:
            case ast.Name(id=name):
                if name != "pi":
                    found[name] = None
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool) and abs(value) < 1e308:
                pass
            case ast.Attribute(value=ast.Name(id=module), attr="pi") if module in _MODULES:
                pass
            case _:
                operation, operands = self._operation(node)
                for operand in operands:
                    self._check(operand, found, depth + 1)
                if operation in BESSEL_FUNCTIONS and any(isinstance(n, ast.Name) for n in ast.walk(operands[0])):
                    raise self._error(f"must give the order of {operation} as a number. To fit it, pass a function")

    def _operation(self, node: ast.expr) -> tuple[Callable[..., Any] | str, list[ast.expr]]:
        match node:
            case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]) if (
                type(op) in _OPERATORS
            ):
                return _OPERATORS[type(op)], [a, b]
            case ast.UnaryOp(op=sign, operand=a) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)], [a]
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                return self._function(name, len(args)), args
            case ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name), args=args, keywords=[]) if (
                module in _MODULES
            ):
                return self._function(name, len(args)), args
        raise self._error(
            "may hold only numbers, names, + - * / % **, one comparison at a time, and calls such as exp(x)"
        )

    def _function(self, written: str, arity: int) -> str:
        name = _ALIASES.get(written, written)
        if name not in _ARITIES:
            raise self._error(f"calls {written}, which is none of {', '.join(sorted(_ARITIES))}")
        if arity != _ARITIES[name]:
            raise self._error(f"gives {written} {arity} arguments; it takes {_ARITIES[name]}")
        if name in _NEED_SCIPY and importlib.util.find_spec("scipy") is None:
            raise self._error(f"calls {written}, which needs SciPy: pip install scipy")
        return "real_lambertw" if name == "lambertw" else name

    def trace(self, recorder: BaseRecorder, values: Mapping[str, Traced]) -> Traced:
        def visit(node: ast.expr) -> Any:
            match node:
                case ast.Name(id="pi") | ast.Attribute():
                    return np.float64(math.pi)
                case ast.Name(id=name):
                    return values[name]
                case ast.Constant(value=int() | float() as value):
                    return np.float64(value)
            operation, nodes = self._operation(node)
            operands = list(map(visit, nodes))
            if not isinstance(operation, str):
                return operation(*operands).astype(float)
            operands[0] = recorder.lift(operands[0])
            composite = UFUNCS.get(operation) or SPECIAL_UFUNCS.get(operation) or ARRAY_FUNCTIONS.get(operation)
            return composite(recorder, *operands) if composite else recorder.apply(operation, *operands)

        with np.errstate(all="ignore"):
            return recorder.lift(visit(self._tree))


parse = functools.lru_cache(64)(Formula)
