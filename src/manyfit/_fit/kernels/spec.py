"""Everything that a fitting kernel is specialised on. Lengths, the batch size and all numbers are left to run time."""

from typing import Literal, NamedTuple

import numpy as np

from ..._expr.graph import Expression
from ..._status import Status
from ..maths.problem import Problem
from ..maths.ties import Ties
from ..plan import Plan


class Column(NamedTuple):
    """One array with a value per point.

    Its role is "x", "y", "sigma" or "noise", where NaN marks a missing point; "mask", where true does; or
    "array", which the model captured.
    """

    role: str
    dtype: np.dtype
    per_fit: bool
    steps: tuple[int | None, ...]  # the stride along each axis of the points; None if it is passed at run time


class Layout(NamedTuple):
    """How the data lie in memory."""

    columns: tuple[Column, ...]
    tables: tuple[np.dtype, ...]  # arrays with a row of numbers per fit
    batch_axes: int
    ragged: bool  # each fit has a run of one long axis
    permuted: bool  # and that axis is read through a list of places
    neighbors: np.dtype | None = None  # the columns are one cloud, into which each fit has a row of such indices

    def has(self, role: str) -> bool:
        return any(column.role == role for column in self.columns)


class Source(NamedTuple):
    """Where a fit finds one of its numbers: at a place among those that all fits share, in its row of a table, among
    the starts that an earlier kernel prepared, or, if it is a shape, on its own from its points."""

    kind: Literal["shared", "table", "prepared", "own"]
    place: int
    table: int = 0


class Options(NamedTuple):
    start: tuple[Source, ...]
    loss: str = "linear"
    fixed: tuple[int, ...] = ()
    bounds: tuple[tuple[Source, Source], ...] = ()
    guess: Expression | None = None
    floors: tuple[tuple[Source, Source], ...] = ()  # the bounds of a last attempt, for fits that fail without them
    # What the model leaves open, and the results settle. See `Model`.
    widths: tuple[tuple[int, ...], ...] = ()
    peaks: tuple[tuple[tuple[int, ...], ...], ...] = ()
    search: Literal["directions", "consensus"] | None = None  # how far `search_shapes` goes for a shape's start
    zone: str | None = None  # the `method` by which a shape's least-squares fit is then replaced
    ties: Ties = ()  # the solver sees these parameters as `fixed`
    shared: tuple[int, ...] = ()  # held at their start, but their columns of J are summed
    is_warm: bool = False  # after the first pass of a shared fit, a start in "warm" that is not NaN comes first
    priors: tuple[tuple[int, Source, Source], ...] = ()  # a parameter's place, its mean and its sd


class Attempt(NamedTuple):
    """One way to solve the fits. What a provisional attempt cannot vouch for, it leaves to the next."""

    problem: Problem
    type: np.dtype
    provisional: bool
    has_floors: bool = False  # it keeps to `Options.floors`, and reports only its successes
    resumes: Status | None = None  # a fit that the attempt before left so goes on from where that ended
    is_sample: bool = False  # it sees some of the points, and only serves the next as a start


class OutputSpec(NamedTuple):
    type: np.dtype
    count_type: np.dtype
    covariance: bool
    at_bound: bool
    holds_bounds: bool = True  # else errors are as SciPy's, which takes no notice of a bound that is reached
    is_narrowed: bool = False  # the host is to round these float64 results to float32
    keeps_errors: bool = False  # of the parameters that a singular fit does determine


class KernelSpec(NamedTuple):
    attempt: Attempt
    layout: Layout
    options: Options
    wanted: OutputSpec
    plan: Plan
    tries_starts: bool = False  # one of several starts, of which only the cost and the parameters are kept
