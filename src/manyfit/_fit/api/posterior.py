"""`posterior`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays.checks import checked_count, checked_seed
from ..._arrays.kinds import is_from, kind_of
from ..arguments.curves import axes_of_y
from ..maths.losses import ROBUST
from ..results.posterior import Posterior, warn_of_disagreement
from ..run.job import Sampling
from .curves import DEFAULTS
from .local import fit_at_hand

_STEPS, _LEAST_STEPS, _MOST_STEPS, _MOST_CHAINS = 200, 8, 10**6, 1024


def _has_prior(given: dict[str, Any]) -> bool:
    return hasattr(given["prior"], "keys") and len(given["prior"]) > 0


def posterior(
    model: Callable[..., Any] | str,
    x: Any,
    y: Any,
    p0: Any = None,
    *,
    draws: int = 100,
    steps: int | None = None,
    chains: int = 4,
    seed: int = 0,
    **options: Any,
) -> Posterior:
    """Fit a model to every curve in `y`, and then sample each fit's posterior by Hamiltonian Monte Carlo.

    >>> post = posterior(ivim, b, volume, p0, sigma=noise, bounds=bounds)
    >>> post.mean, post.std, np.percentile(post["f"], [16, 84], axis=-1)

    The prior is flat within `bounds`, or as `prior` says. `sigma` is the noise; without it, or with
    `absolute_sigma=False`, the noise's level is unknown and integrated out.

    Args:
        model, x, y, p0: As for `curve_fit`. The model must compile.
        draws: How many to keep for each fit, evenly thinned over its chains.
        steps: Of each chain, after a warm-up of half as many, or 100. The default is 200, or what `draws` needs, and
            eight times that for the fits whose chains mix slowly.
        chains: For each fit. They start far apart, and in another mode if the bounds hold one that is about as likely.
        seed: The same seed gives the same draws, however the data are chunked.
        options: The keywords of `curve_fit`, except `shared` and the robust losses.

    Where the chains disagree, `success` is false, and the call warns once with `FitWarning`.
    """
    if unknown := [name for name in options if name not in DEFAULTS]:
        raise TypeError(f"posterior() got an unexpected keyword argument {unknown[0]!r}")
    given = {**DEFAULTS, "model": model, "x": x, "y": y, "p0": p0, "seed": checked_seed(seed), **options}
    if given["shared"] is not None and np.size(given["shared"]):
        raise ValueError(
            "posterior samples each fit alone, so it takes no shared. Fit those first, and pass them in fixed."
        )
    if isinstance(given["loss"], str) and given["loss"] in ROBUST:
        raise ValueError(f"loss={given['loss']!r} is no likelihood, so it has no posterior. Mask the outliers instead.")
    if "absolute_sigma" not in options:
        given["absolute_sigma"] = given["sigma"] is not None or given["noise_covariance"] is not None
    elif options["absolute_sigma"] in (False, None) and _has_prior(given) and given["loss"] == "linear":
        raise ValueError(
            "a prior is weighed against the data, so their noise must be known. Leave out absolute_sigma=False."
        )
    chains = checked_count(chains, "chains", 1, _MOST_CHAINS)
    draws = checked_count(draws, "draws", 0, chains * _MOST_STEPS)
    may_extend = steps is None
    steps = max(_STEPS, math.ceil(draws / chains)) if steps is None else steps
    steps = checked_count(steps, "steps", _LEAST_STEPS, _MOST_STEPS)
    if draws > steps * chains:
        raise ValueError(f"draws is {draws:,}, but {chains} chains of {steps:,} steps make fewer. Raise steps.")
    given |= {"shared": None, "sampling": Sampling(draws, steps + steps % 2, chains, given["seed"], may_extend)}
    if is_from(y, "dask.array", "Array"):
        from .dask.batch import fit_by_chunks
        from .dask.split import has_known_shape

        batch = axes_of_y(given, has_known_shape(y, "y").shape).batch
        given["places"] = np.arange(math.prod(batch), dtype=np.int32).reshape(batch)
        given["sampling"] = given["sampling"]._replace(fits=math.prod(batch))
        return Posterior(fit_by_chunks(given, "y")[0])
    found = Posterior(fit_at_hand(given))
    if kind_of(y).queue is None:
        warn_of_disagreement(found)
    return found
