"""A call's fits, checked and frozen. A job knows no device."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._arrays import View
from ..._arrays.call import Outputs
from ..._arrays.view import Shape
from ..._lang import BOOL, F32, F64, I8, I32, Target
from ..._status import Status
from ..kernels.knowledge.coupling import Coupling
from ..kernels.spec import Attempt, Options, OutputSpec
from ..maths.problem import Problem
from ..plan import TYPICAL_PASSES, work_per_point, work_per_step

if TYPE_CHECKING:
    from ..._expr.curves.steps import Program
    from .calling import HostModel


class Form(NamedTuple):
    """What the kernels are specialised on, whatever the device."""

    problems: tuple[Problem, Problem]  # the fast form and the careful one, which may be the same
    roles: tuple[str, ...]  # of the columns
    options: Options
    wanted: OutputSpec

    def attempts(self, target: Target) -> tuple[Attempt, ...]:
        (fast, slow), type, widest = self.problems, self.wanted.type, F64 if target.has_float64 else F32
        careful = Attempt(fast if slow.needs_float64 and widest == F32 else slow, widest, False)
        type = widest if fast.needs_float64 else type
        first = [] if careful[:2] == (fast, type) else [Attempt(fast, type, True)]
        careful = careful._replace(resumes=Status.MAX_ITER if first and not fast.needs_origin else None)
        return *first, careful, *([Attempt(fast, widest, False, True)] if self.options.floors else [])


class Sampling(NamedTuple):
    """The arguments of `posterior`."""

    draws: int
    steps: int
    chains: int
    seed: int
    may_extend: bool  # a fit that mixes slowly is sampled again, for longer
    fits: int = 0  # of the whole call

    def outputs(self, batch: Shape, size: int, type: np.dtype) -> Outputs:
        outputs = dict.fromkeys(("mean", "std", "r_hat", "ess"), ((*batch, size), type)) | {"agree": (batch, BOOL)}
        return outputs | {"draws": ((*batch, self.draws, size), type)} if self.draws else outputs


class Job(NamedTuple):
    form: Form
    batch: Shape
    points: int  # of each fit or, with groups, of all
    # Under the kernels' names: each column, each table, maybe "where", and with groups "edges", "by_length", "order".
    arrays: Mapping[str, View]
    numbers: tuple[float, ...]  # that all fits share; the model's come first
    draws: np.ndarray | None  # a row of numbers in [0, 1) for each start, if there are several
    settings: Mapping[str, Any]  # tol, max_iter, absolute_sigma and f_scale
    bins: list[tuple[int, int, int]] | None  # with groups: see `Grouping`
    host: "HostModel | None" = None  # a model that is called, not compiled
    program: "Program | None" = None  # of a whole curve
    sampling: Sampling | None = None  # of the posterior, once the fits have ended

    @property
    def is_joint(self) -> bool:
        """Whether it has shared parameters, and is not merely one pass of their solver."""
        return bool(self.form.options.shared) and "warm" not in self.arrays

    @property
    def starts(self) -> int:
        return 1 if self.draws is None else len(self.draws)

    @property
    def work_per_point(self) -> int:
        problem, type = self.form.problems[0], self.form.wanted.type
        of_curve = self.program.work / self.points * (1 + problem.size / 2) * type.itemsize / 4 if self.program else 0
        return work_per_point(problem, type) + int(of_curve)

    @property
    def work(self) -> float:
        """A core does a fit's operations, most of them fused, at twice the rate that the choice of a device assumes."""
        problem, fits = self.form.problems[0], math.prod(self.batch)
        each = self.work_per_point * self.points * (fits if self.bins is None else 1)
        runs = self.starts + (self.sampling.chains * self.sampling.steps if self.sampling else 0)
        return (fits * work_per_step(problem.reported) + each) * (TYPICAL_PASSES // 2) * runs

    @property
    def outputs(self) -> Outputs:
        batch, size, (type, counts, covariance, at_bound, *_) = (
            self.batch,
            self.form.problems[0].reported,
            self.form.wanted,
        )
        outputs = {
            "params": ((*batch, size), type), "chi2": (batch, type), "n_points": (batch, counts),
            "dof": (batch, counts), "n_iter": (batch, I32), "status": (batch, I8), "success": (batch, BOOL),
        }  # fmt: skip
        if covariance:
            outputs |= {"stderr": ((*batch, size), type), "covariance": ((*batch, size, size), type)}
        if self.form.options.priors:
            outputs["prior_chi2"] = batch, type
        if (shared := len(self.form.options.shared)) and "warm" in self.arrays:  # one pass, of several calls
            outputs |= {
                "coupling": ((*batch, Coupling.length(shared)), type),
                "response": ((*batch, shared, size), type),
            }
        if self.sampling is not None:
            outputs |= self.sampling.outputs(batch, size, type)
        return outputs | {"at_bound": ((*batch, size), BOOL)} if at_bound else outputs
