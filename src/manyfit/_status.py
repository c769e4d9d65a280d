"""How a problem ended."""

from enum import IntEnum


class Status(IntEnum):
    """How one problem of a batch ended. The first four come with the best parameters seen, the rest with NaN."""

    CONVERGED = 0
    """The cost cannot fall by more than `tol`, and the data determine every parameter."""
    MAX_ITER = 1
    """The iterations ran out, or stalled, before that."""
    SINGULAR = 2
    """The data do not determine the parameters."""
    ILL_CONDITIONED = 3
    """The fit needs float64: the device has none, or float32 cannot hold the parameters that were found."""
    TOO_FEW_POINTS = 4
    """There are fewer points than parameters, once missing ones are left out."""
    INVALID_INPUT = 5
    """A value is infinite, a start is not finite, or a `sigma` is not positive."""
    NOT_FINITE = 6
    """The model, or a derivative, is NaN or infinite at the start."""
    SKIPPED = 7
    """`where` left the problem out."""


class FitWarning(UserWarning):
    """Some problems of a call failed. The result's `status` says which, and why."""


class SlowModelWarning(UserWarning):
    """A model cannot be compiled, and is called on the host instead. To insist on speed, make this an error."""
