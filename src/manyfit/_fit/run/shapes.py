"""The launches that only shapes have: the search for their starts before the fit, and their zones after it."""

from ..._backends import Arguments
from ..._lang import F32, F64
from ..._sizes import ceil_div
from ..kernels.fit_list import FitList
from ..kernels.spec import Attempt
from ..kernels.starts.sample import SHARE, sample_columns
from ..kernels.starts.shape_search import MOST_PASSES, search_shapes, sets_per_lane
from ..kernels.zones import find_zones
from ..maths.losses import FIRST_UNDER
from ..maths.shapes.anchored import Anchored
from ..maths.shapes.revolution import Cone
from ..plan import TYPICAL_PASSES, FitShape, Plan, lanes_for_lists, plan_pieces, plan_search
from .chunk import Chunk
from .launches import Launcher

_LEAST_SAMPLED, _LEAST_AMONG_OUTLIERS, _MOST_SAMPLED = 32, 256, 1024
_SETS_PER_START = 64
_ZONE_PASSES = 40
_LONG_SEARCH = 1e9  # operations for one fit, which Ctrl-C should not wait for


def _in_time(chunk: Chunk, shape: FitShape, fits: FitList, work: float) -> list[FitList]:
    """Pieces whose launches are short, at so many operations a fit."""
    shape = shape._replace(points=1, work=int(work / TYPICAL_PASSES))
    return list(fits.pieces(plan_pieces(shape, chunk.target, 1, False).timely))


def search(chunk: Chunk, shape: FitShape, fits: FitList, prepared: Arguments) -> None:
    """Without further starts, it may draw twice the minimal sets that are needed if half of the points are clutter."""
    job, plan = chunk.job, plan_search(chunk.target)
    attempt, starts, lanes = job.form.attempts(chunk.target)[0], job.settings["starts"], plan.lanes
    problem, spec = attempt.problem, chunk.spec(attempt, job.form.options, plan)
    assert isinstance(problem, Anchored)
    least = max(_LEAST_AMONG_OUTLIERS, starts) if problem.is_robust else _LEAST_SAMPLED
    if isinstance(problem, Cone) and problem.holds_angle:  # it may open either way, and few points hardly tell which
        least = _MOST_SAMPLED
    each = sample_columns(spec) * attempt.type.itemsize
    most = min(_MOST_SAMPLED, chunk.target.on_chip_bytes // (2 * each))
    room = max(1, min(shape.points, max(least, shape.points // SHARE), most))
    sets = problem.sets_per_clean_one * 2 ** (problem.least_points + 1) + _SETS_PER_START * (starts - 1)
    sets = sets if problem.is_robust else starts - 1
    limits = {"least_sampled": least, "most_sampled": room, "least_sets": starts - 1, "most_sets": sets}
    narrowing = FIRST_UNDER.get(spec.options.loss, ("", 1.0))[1]
    solver = {"tol": 1e-2, "max_iter": MOST_PASSES, "f_scale": narrowing, "outliers_begin": job.settings["f_scale"]}
    rounds = 1 + ceil_div(sets, lanes * sets_per_lane(problem))
    work = room * (sets * problem.operations + lanes * shape.work * 8 * rounds) // 2
    is_interruptible = chunk.target.is_cpu and work > _LONG_SEARCH
    key = search_shapes, lanes, spec, is_interruptible
    interrupts = {"interrupted": chunk.queue.counter()} if is_interruptible else {}
    for piece in (pieces := _in_time(chunk, shape, fits, work)):
        args = chunk.arguments(attempt.type, piece, prepared, limits, solver, interrupts)
        chunk.queue.launch(key, piece.room, args, on_chip=room * each, work=work * piece.room)
        if len(pieces) > 1:
            chunk.queue.finish()


def zones(chunk: Chunk, shape: FitShape, fits: FitList) -> None:
    """In the widest type, since a zone is a small difference of large distances."""
    form, target = chunk.job.form, chunk.target
    is_short = shape.points <= (128 if target.is_cpu else 32)
    lanes = lanes_for_lists(target, 32 if shape.points <= 2048 else 256)
    attempt = Attempt(form.problems[0], F64 if target.has_float64 else F32, False)
    spec = chunk.spec(attempt, form.options, Plan(lanes, 1 if is_short else lanes))
    for piece in _in_time(chunk, shape, fits, _ZONE_PASSES * shape.points * shape.work):
        Launcher(chunk, spec, shape, piece, {}).launch(find_zones, piece.room)
