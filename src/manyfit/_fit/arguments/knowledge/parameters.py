"""`tied`, `shared` and `prior`."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...._expr.graph import Expression
from ...._trace import Recorder, formula
from ...kernels.spec import Options, Source
from ...maths.losses import LIKELIHOODS, ROBUST
from ...maths.ties import Ties, parameters_in, with_ties
from ..parameters import Sources, by_name, plain_row

MOST_SHARED = 16
_MOST_TIE_STEPS = 20_000


def expression_of(text: str, names: Sequence[str], argument: str) -> Expression:
    """A formula of the inputs `names`, with its numbers as constants."""
    parsed, places = formula.parse(text), {formula.normal_name(name): j for j, name in enumerate(names)}
    if unknown := [name for name in parsed.names if name not in places]:
        raise ValueError(f"{argument} uses {unknown[0]!r}, but the parameters are {', '.join(names)}.")
    recorder = Recorder()
    expression = recorder.finish(parsed.trace(recorder, {name: recorder.input(places[name]) for name in parsed.names}))
    return tuple(("const", recorder.numbers[step[1]]) if step[0] == "number" else step for step in expression)


def _ties(tied: Any, names: Sequence[str]) -> Ties:
    written = {}
    for name, text in by_name(tied, "tied", names).items():
        if not isinstance(text, str):
            raise TypeError(f'tied[{name!r}] must be a formula such as "2*a", not {text!r}. A number goes in fixed.')
        written[names.index(name)] = expression_of(text, names, f"tied[{name!r}]")
    resolved: dict[int, Expression] = {}

    def resolve(j: int, path: tuple[int, ...]) -> Expression:
        if j in path:
            circle = " -> ".join(names[k] for k in (*path[path.index(j) :], j))
            raise ValueError(f"tied is circular: {circle}. Leave one of these parameters free.")
        if j not in resolved:
            inner = tuple((k, resolve(k, (*path, j))) for k in parameters_in(written[j]) if k in written)
            resolved[j] = with_ties(written[j], inner)
            if sum(map(len, resolved.values())) > _MOST_TIE_STEPS:
                raise ValueError(
                    f"tied has over {_MOST_TIE_STEPS:,} steps, with each tie written out in those that use it. "
                    "Compute them in the model instead."
                )
        return resolved[j]

    return tuple((j, resolve(j, ())) for j in sorted(written))


def shared_places(shared: Any, names: Sequence[str]) -> tuple[int, ...]:
    listed = [shared] if isinstance(shared, str) else shared
    if isinstance(listed, Mapping) or not hasattr(listed, "__len__") or not all(isinstance(n, str) for n in listed):
        raise TypeError(f'shared must be names of parameters, such as ("tau1", "tau2"), not {shared!r}.')
    places = tuple(sorted(map(names.index, by_name(dict.fromkeys(listed), "shared", names))))
    if len(places) > MOST_SHARED:
        raise ValueError(f"shared names {len(places)} parameters, and manyfit takes up to {MOST_SHARED}. Fix some.")
    return places


def _priors(prior: Any, names: Sequence[str]) -> dict[int, tuple[Any, Any]]:
    found = {}
    for name, pair in by_name(prior, "prior", names).items():
        if not isinstance(pair, tuple | list) or len(pair) != 2 or any(part is None for part in pair):
            raise ValueError(f"prior[{name!r}] must be a Gaussian's (mean, sd), such as (0.03, 0.02).")
        mean, sd = pair
        if (isinstance(mean, numbers.Real) and not math.isfinite(mean)) or (
            isinstance(sd, numbers.Real) and not float(sd) > 0
        ):
            raise ValueError(
                f"prior[{name!r}] needs a finite mean and an sd above zero. A value that is certain goes in fixed."
            )
        found[names.index(name)] = mean, sd
    return dict(sorted(found.items()))


class Knowledge(NamedTuple):
    names: tuple[str, ...]
    ties: Ties
    shared: tuple[int, ...]
    priors: dict[int, tuple[Any, Any]]

    @classmethod
    def of(cls, given: Mapping[str, Any], names: tuple[str, ...]) -> "Knowledge":
        tied, shared, prior, fixed = (given.get(name) for name in ("tied", "shared", "prior", "fixed"))
        known = cls(
            names,
            () if tied is None else _ties(tied, names),
            () if shared is None else shared_places(shared, names),
            {} if prior is None else _priors(prior, names),
        )
        held = {names.index(name) for name in ({} if fixed is None else by_name(fixed, "fixed", names))}
        tied = {j for j, _ in known.ties}
        for one, some, other, others in (
            ("tied", tied, "fixed", held),
            ("tied", tied, "shared", known.shared),
            ("tied", tied, "prior", known.priors),
            ("fixed", held, "shared", known.shared),
            ("fixed", held, "prior", known.priors),
        ):
            if both := some.intersection(others):
                raise ValueError(f"{one} and {other} both name {names[min(both)]}. Leave it out of one of them.")
        if tied and len(tied | held) == len(names):
            raise ValueError("every parameter is tied or fixed, which leaves nothing to fit.")
        is_known = given["sigma"] is not None or given.get("noise_covariance") is not None
        if known.priors and not (is_known or given["loss"] in LIKELIHOODS):
            raise ValueError(
                "a prior is weighed against the data, so their noise must be known. "
                f"Pass sigma{'' if given['loss'] in ROBUST else ', or for counts loss=' + repr('poisson')}."
            )
        return known

    def added_to(self, options: Options, sources: Sources, p0: Any, given: Mapping[str, Any]) -> Options:
        """A parameter that has no other start begins at its prior's mean."""
        tied, limits, start = [j for j, _ in self.ties], list(options.bounds), list(options.start)
        for j in set(tied) & sources.bounded(options):
            if not _is_one_for_all(given["bounds"]):
                raise ValueError(
                    f"{self.names[j]} is tied, so it takes no bounds. Bound the parameters of its formula instead."
                )
            limits[j] = sources.number(-math.inf), sources.number(math.inf)
        priors = []
        for j, pair in self.priors.items():
            mean, sd = (sources.one_each(part, f"prior[{self.names[j]!r}]") for part in pair)
            is_default = start[j].kind == "shared" and sources.shared(start[j], 0) == 1
            if is_default and (p0 is None or (isinstance(p0, Mapping) and self.names[j] not in p0)):
                start[j] = mean
            priors.append((j, mean, sd))
        for j in self.shared:
            sides: list[Source] = [*(limits[j] if limits else ()), *(s for k, *two in priors if k == j for s in two)]  # type: ignore[misc]
            if any(side.kind != "shared" for side in sides):
                raise ValueError(f"{self.names[j]} is shared, so its bounds and its prior must be single numbers.")
            if "shared_start" in given:
                low, high = sources.limits(limits[j]) if limits else (-math.inf, math.inf)
                start[j] = sources.number(min(max(given["shared_start"][j], low), high))
        return options._replace(
            start=tuple(start),
            fixed=tuple(sorted({*options.fixed, *tied})),
            bounds=tuple(limits),
            ties=self.ties,
            shared=self.shared,
            is_warm=bool(self.shared),
            priors=tuple(priors),
        )

    def labelled(self, options: Options) -> Options:
        """A sign or a place that something is known about is the user's, and stays. Equal widths turn together."""
        widths = [group for group in options.widths if not set(group) & set(options.fixed)]
        is_width = {group[0] for group in options.widths if len(group) == 1}
        used = {*self.shared, *self.priors}
        for j, expression in self.ties:
            used.update(() if len(expression) == 1 and j in is_width else parameters_in(expression))
        touched = used.union(*((j, *parameters_in(expression)) for j, expression in self.ties))
        return options._replace(
            widths=tuple(group for group in widths if used.isdisjoint(group)),
            peaks=tuple(kind for kind in options.peaks if all(map(touched.isdisjoint, kind))),
        )


def _is_one_for_all(bounds: Any) -> bool:
    """Such bounds are meant for the parameters that are fitted."""
    if isinstance(bounds, Mapping):
        return False
    rows = [plain_row(side, None) for side in ((bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds)]
    return all(row is None or (type(row) is list and len(row) == 1) for row in rows)
