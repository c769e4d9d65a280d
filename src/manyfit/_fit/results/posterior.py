"""What `posterior` returns."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.kinds import is_from, kind_of
from ..._backends import Device
from ..._status import FitWarning, Status
from ..._text import printable
from ..kernels.sampling.diagnostics import MOST_R_HAT
from . import POSTERIOR
from .result import FitResult
from .statuses import users_depth

_SUMMARIES = ("mean", "std", "r_hat", "ess")


class Posterior:
    """The posteriors of one call. Arrays are of the data's kind and on its device.

    Attributes:
        names: The parameters' names. `post[name]` is one's draws, of shape `(*batch, draws)`.
        mean, std: Shape `(*batch, P)`, from all steps of all chains.
        r_hat: The split R̂, which is near one where the chains agree.
        ess: The effective sample size: `mean` has the Monte Carlo error `std / sqrt(ess)`.
        draws: Shape `(*batch, draws, P)`, evenly thinned over the chains.
        success: Whether every `r_hat` is below 1.05.
        fit: The `FitResult` from which the chains began.
    """

    mean: Any
    std: Any
    r_hat: Any
    ess: Any
    draws: Any

    def __init__(self, _both: FitResult) -> None:
        arrays, self._both, self.names = _both._arrays(), _both, _both.names
        own = {name: arrays.pop(name) for name in POSTERIOR if name in arrays}
        self.fit = type(_both)(_both.names, arrays, _both.device, _both._index, _both._curve)
        self.success = own.pop("agree")
        if "draws" not in own and self._is_lazy:
            own["draws"] = own["mean"][..., None, :][..., :0, :]
        elif "draws" not in own:
            type_of = np.dtype(str(own["mean"].dtype).removeprefix("torch."))
            own["draws"] = kind_of(own["mean"]).from_host(np.empty((*_both._batch, 0, len(self.names)), type_of))
        vars(self).update(own)

    @property
    def _is_lazy(self) -> bool:
        return is_from(self.success, "dask.array", "Array")

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(f"there is no parameter {name!r}; they are {', '.join(self.names)}")
        return self.draws[..., self.names.index(name)]

    def compute(self, **options: Any) -> Posterior:
        """Of a Dask array: sample once, with Dask's `options`, and bring all results here."""
        if not self._is_lazy:
            return self
        import dask

        (arrays,) = dask.compute(self._both._arrays(), **options)
        arrays = {name: np.asarray(array)[()] for name, array in arrays.items()}
        found = Posterior(FitResult(self.names, arrays, self.fit.device, None, self.fit._curve))
        warn_of_disagreement(found)
        return found

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row per fit: each parameter's mean, `_std`, `_r_hat` and `_ess`, and `success`."""
        import pandas as pd

        post, columns = self.compute(), []
        for summary in _SUMMARIES:
            rows, ending = to_numpy(getattr(post, summary)).reshape(-1, len(self.names)), f"_{summary}"
            columns += [(name + ending * (summary != "mean"), rows[:, j]) for j, name in enumerate(self.names)]
        columns.append(("success", to_numpy(post.success).reshape(-1)))
        frame = pd.DataFrame(dict(enumerate(column for _, column in columns)), index=post.fit._frame_index())
        return frame.set_axis([name for name, _ in columns], axis=1)

    def plot(self) -> Any:
        """A Matplotlib figure: one fit's draws, by pairs of parameters, or a batch's maps of means and deviations."""
        from .corner import draw_corner

        post = self.compute()
        if not post.fit._batch:
            if not post.draws.shape[-2]:
                raise ValueError("this posterior kept no draws, so there is nothing to plot. Leave out draws=0.")
            return draw_corner(self.names, to_numpy(post.draws))
        success, names = to_numpy(post.success), (*self.names, *(f"{name} std" for name in self.names))
        arrays = {
            name: to_numpy(array) for name, array in post.fit._arrays().items() if len(array.shape) == success.ndim
        }
        arrays["params"] = np.concatenate([to_numpy(post.mean), to_numpy(post.std)], axis=-1)
        arrays |= {"success": success, "status": np.where(success, 0, np.maximum(arrays["status"], Status.MAX_ITER))}
        return FitResult(names, arrays, self.fit.device, None, self.fit._curve).plot()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to `path` with its `fit`, for `manyfit.load`."""
        from .saving import save

        save(self.compute()._both, path, "posterior")

    def __repr__(self) -> str:
        batch, names = self.fit._batch, [printable(name).ljust(max(map(len, self.names))) for name in self.names]
        if self._is_lazy:
            return f"Posterior: {math.prod(batch):,} lazy fits of shape {batch}. compute() samples them."
        success = to_numpy(self.success)
        lines = [f"Posterior: the chains agree for {np.count_nonzero(success):,} of {success.size:,} fits"]
        if success.any() or not batch:
            rows = [np.median(to_numpy(getattr(self, name))[success if batch else None], 0) for name in _SUMMARIES]
            for name, mean, std, r_hat, ess in zip(names, *rows, strict=True):
                sign = "median" if batch else "="
                lines.append(f"{name} {sign} {mean:.6g} ± {std:.2g}, r_hat {r_hat:.3f}, ess {ess:.0f}")
        return "\n  ".join(lines)


def warn_of_disagreement(post: Posterior) -> None:
    status, success = to_numpy(post.fit.status), to_numpy(post.success)
    is_sampled = status < Status.TOO_FEW_POINTS
    apart, unfitted = (
        np.count_nonzero(is_sampled & ~success),
        np.count_nonzero(~is_sampled & (status != Status.SKIPPED)),
    )
    causes = [f"{unfitted:,} could not be fitted (see fit.status)"] * bool(unfitted)
    remedy = "Raise steps, or give bounds or a prior that leave one mode"
    causes += [f"the chains of {apart:,} disagree (r_hat ≥ {MOST_R_HAT}). {remedy}"] * bool(apart)
    if causes:
        message = f"{apart + unfitted:,} of {status.size:,} posteriors failed: {', and '.join(causes)}."
        warnings.warn(message, FitWarning, stacklevel=users_depth())


def restore(stored: Any, device: Device | None = None, function: Any = None) -> Posterior:
    from .saving import read

    names, arrays, place, index, curve = read(stored, function)
    own: Mapping[str, Any] = {
        name: stored.arrays[name][()] for name in POSTERIOR if name != "draws" or name in stored.arrays
    }
    return Posterior(FitResult(names, arrays | dict(own), place, index, curve))
