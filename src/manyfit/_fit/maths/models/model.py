"""A model function together with its own guess of a start."""

from __future__ import annotations

import functools
import inspect
import numbers
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ...._trace.identity import substituted
from ..losses import ROBUST
from .terms import KNOWN, SHAPES, Terms

Function = Callable[..., Any]


class Model:
    """A model that can guess its own start, and be added to other models.

    >>> line = Model(lambda x, slope: slope * x, guess=lambda x, y: ((x * y).sum() / (x * x).sum(),))

    In a sum, names that clash are numbered, and only one parameter named `offset` is kept.

    Args:
        function: `f(x, *params)`, as for `manyfit.curve_fit`.
        guess: `guess(x, y)` sees one fit's points and returns a number for each parameter. It is traced like the
            function, and runs on the device. Beside elementwise NumPy it may use `sum`, `mean`, `min`, `max`, and
            `x[y.argmax()]` or `argmin`, which all leave out missing points.

    Attributes:
        names: The parameters' names.
    """

    names: tuple[str, ...]

    def __init__(self, function: Function, guess: Function | None = None) -> None:
        if not callable(function) or not (guess is None or callable(guess)):
            raise TypeError("a Model needs a function f(x, *params) and, optionally, a function guess(x, y).")
        self._function, self._guess = function, guess
        self._parts: tuple[Model, ...] = (self,)
        self._recipe: Any = None  # how `manyfit.models` makes it, if it does
        self._dimensions = 0  # of the grid that x=None stands for
        # Places in `names`:
        self._widths: tuple[tuple[int, ...], ...] = ()  # groups whose signs may flip together; the first is a width
        self._may_vanish: tuple[int, ...] = ()  # widths of which one may be zero
        self._center: int | None = None  # of a single peak
        self._peaks: tuple[tuple[tuple[int, ...], ...], ...] = ()  # to sort: by kind, then by peak, the centre first
        self._is_ordered = False
        self.__signature__ = inspect.signature(function)
        self.__name__ = getattr(function, "__name__", "model")
        self.__doc__ = function.__doc__
        self.names = tuple(
            name for name, each in self.__signature__.parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD
        )[1:]
        self._offset = "offset" if "offset" in self.names else None

    def __call__(self, x: Any, *parameters: Any, **named: Any) -> Any:
        function = self._function if self._recipe else substituted(self._function)
        return function(x, *parameters, **named)

    def ordered(self) -> Model:
        """This model, with its peaks of one kind numbered from left to right instead of from the tallest."""
        if len(self._parts) > 1:
            return _sum(self._parts, True)
        alone = object.__new__(type(self))
        vars(alone).update(vars(self), _is_ordered=True, _recipe=_recipe_of(self._parts, True))
        return alone

    def _guess_under(self, loss: str, is_overruled: bool = False) -> Function | None:
        """A robust loss expects spikes: our guesses then leave out the tall ones, and a lone peak is searched for,
        since a small one may still be the highest point. Poisson's likelihood needs a model that is positive
        everywhere, so there the guessed offset is raised: above zero if other guesses may be overruled."""
        is_ours = self._recipe is not None or len(self._parts) > 1
        is_searched = loss in ROBUST and len(self._parts) == 1 and _kind(self) in SHAPES
        if (guess := (_sum(self._parts) if is_searched else self)._guess) is None:
            return None

        def without_spikes(x: Any, y: Any) -> Any:
            y.recorder.ignores_spikes = True
            return guess(x, y)

        def lifted(x: Any, y: Any) -> list[Any]:
            found = list(guess(x, y))
            shortfall = 0.05 * abs(y).mean() + 1e-3 - (self(x, *found) + 0 * y).min()
            found[place := self.names.index(str(self._offset))] += shortfall * (shortfall > 0)
            if is_overruled:
                shortfall = 0.05 * abs(y).mean() + 1e-3 - found[place]
                found[place] += shortfall * (shortfall > 0)
            return found

        if loss in ROBUST and is_ours:
            return without_spikes
        return lifted if loss == "poisson" and self._offset else guess

    def __repr__(self) -> str:
        return f"<manyfit model {self.__name__}({', '.join(self.names)})>"

    def __add__(self, other: Model) -> Model:
        if not isinstance(other, Model):
            return NotImplemented
        return _sum((*self._parts, *other._parts), self._is_ordered or other._is_ordered)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is not None:
            return from_recipe, (self._recipe,)
        if len(self._parts) > 1:
            return _sum, (self._parts, self._is_ordered)
        return (Model.ordered, self._parts) if self._is_ordered else (Model, (self._function, self._guess))


MAKERS: dict[str, Callable[..., Model]] = {}  # by name; `catalogue` fills it


def from_recipe(recipe: Sequence[Sequence[Any]]) -> Model:
    """A recipe lists a sum's terms, each a ready-made model's name and its arguments, and then maybe "ordered"."""
    terms = [MAKERS[name](*arguments) for name, *arguments in recipe if name != "ordered"]
    total = functools.reduce(operator.add, terms)
    return total.ordered() if len(terms) < len(recipe) else total


def with_names(function: Function, names: Sequence[str], title: str) -> Function:
    """Give a function of (x, *params) a signature."""
    kind = inspect.Parameter.POSITIONAL_ONLY
    function.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in ("_x", *names)])  # type: ignore[attr-defined]
    function.__name__ = title
    return function


def _recipe_of(parts: Sequence[Model], is_ordered: bool) -> Any:
    if any(part._recipe is None for part in parts):
        return None
    return [*(step for part in parts for step in part._recipe), *[["ordered"]] * is_ordered]


def _kind(part: Model) -> str | None:
    return part._recipe[0][0] if part._recipe else None


def _defaults(part: Model) -> dict[str, Any]:
    given = {name: part.__signature__.parameters[name].default for name in part.names}
    return {name: float(value) if isinstance(value, numbers.Real) else 1.0 for name, value in given.items()}


def _in_turn(parts: Sequence[Model], x: Any, y: Any, is_searched: bool) -> list[Any]:
    """Each part's guess on what the earlier ones leave, and then the offset. A search needs none for what it knows.

    Any slope would pass for a slow wave, so waves come last, and the ground is guessed for their sake.
    """
    is_wave = [_kind(part) == "damped_sine" for part in parts]
    skipped = (SHAPES if any(is_wave) else KNOWN) if is_searched else ()
    found, offset = [_defaults(part) for part in parts], 0.0
    for k in sorted(range(len(parts)), key=is_wave.__getitem__):
        if (part := parts[k])._guess and _kind(part) not in skipped:
            found[k] = dict(zip(part.names, part._guess(x, y), strict=True))
            y = y - part(x, *found[k].values())
        offset = offset + found[k].pop(part._offset or "", 0.0)
    return [*(value for each in found for value in each.values()), offset]


def _sum(parts: tuple[Model, ...], is_ordered: bool = False) -> Model:
    own = [[name for name in part.names if name != part._offset] for part in parts]
    counts, seen, names = Counter(name for each in own for name in each), Counter[str](), []
    for name in (name for each in own for name in each):
        seen[name] += 1
        names.append(name if counts[name] == 1 else f"{name}{'_' * name[-1].isdigit()}{seen[name]}")
    has_offset = any(part._offset for part in parts)

    def function(x: Any, *parameters: Any) -> Any:
        rest = iter(parameters)
        terms = [part(x, *(0.0 if name == part._offset else next(rest) for name in part.names)) for part in parts]
        return functools.reduce(operator.add, [*terms, *rest])

    def guess(x: Any, y: Any) -> list[Any]:
        terms = Terms.of([(_kind(part), len(each)) for part, each in zip(parts, own, strict=True)], is_ordered)
        is_searched = bool(terms.peaks) or all(_kind(part) in KNOWN for part in parts)
        found = _in_turn(parts, x, y, is_searched)[: len(names)]
        return y.recorder.searched(terms, found) if is_searched else found

    names += ["offset"] * has_offset
    if len(set(names)) < len(names):
        raise ValueError(f"the sum's parameters would be {', '.join(names)}, with a name twice. Rename one of them.")
    title = " + ".join(part.__name__ for part in parts)
    total = Model(with_names(function, names, title), guess)
    total._parts, total._dimensions = parts, max(part._dimensions for part in parts)
    total._recipe, total._is_ordered = _recipe_of(parts, is_ordered), is_ordered
    kinds: dict[str, list[tuple[int, ...]]] = {}
    first = 0
    for part, each in zip(parts, own, strict=True):
        place = {part.names.index(name): first + k for k, name in enumerate(each)}
        total._widths += tuple(tuple(place[j] for j in group) for group in part._widths)
        total._may_vanish += tuple(place[j] for j in part._may_vanish)
        if part._center is not None:
            kinds.setdefault(part.__name__, []).append((place.pop(part._center), *place.values()))
        first += len(each)
    total._peaks = tuple(tuple(peaks) for peaks in kinds.values() if is_ordered and len(peaks) > 1)
    return total
