"""Which kernel runs a call, and in what shape. Measurements are from an H100 and a Zen 3 core, in float32."""

import functools
from dataclasses import dataclass

from ... import _progress
from ..._lang import Target
from ..._lang.tensor_cores.tf32 import WARP
from ..._planning import overridable
from ..._sizes import ceil_div, round_up
from ..maths.architecture import Architecture
from . import candidates
from .candidates import TILE_ROWS, Plan
from .workspace import Task, Workspace

SCRATCH_BYTES = 2**27  # of device memory, for the nets that are worked on at once
LONG_BATCH, SHARED_STEP = 256, 2e6  # rows and multiply-adds of a step, from which a CPU's threads share out its rows
_LONGEST_JOB = 2e9  # multiply-adds that one group does between two chances to stop
_LEAST_CELLS = 2000  # a row through a smaller net takes a group as long

per_launch = overridable(_progress.per_launch)


@dataclass(frozen=True)
class Spread:
    """How a pass is cut up. Kernels are not specialised on this."""

    parts: int  # jobs that share one net's rows
    groups_per_job: int
    nets: int  # per launch


def pass_plans(architecture: Architecture, task: Task, nets: int, rows: int, target: Target) -> dict[str, Plan]:
    """Those that can make one pass over `rows` rows."""
    plans: dict[str, Plan | None] = {"multi_launch": candidates.by_multi_launch(architecture, rows, target)}
    if architecture.cells * TILE_ROWS[-1] <= _LONGEST_JOB:
        plans["tiles"] = candidates.by_tiles(architecture, task, rows, target)
    if task in ("outputs", "loss"):
        plans["units"] = candidates.by_units(architecture, 0, target, lanes=128) if rows <= 256 else None
        plans["rows"] = candidates.by_rows(architecture, rows, target)
        plans["warps"] = candidates.by_warps(architecture, rows, target) if target.has_tensor_cores else None
    return {name: plan for name, plan in plans.items() if plan}


def training_plans(
    architecture: Architecture, moments: int, nets: int, batch: int, target: Target
) -> dict[str, Plan | None]:
    """Those that can train. All but "passes", which is None, run whole epochs in one kernel."""
    plans: dict[str, Plan | None] = {}
    if 3 * max(architecture.cells, _LEAST_CELLS) * batch <= _LONGEST_JOB:
        plans["tiles"] = candidates.by_tiles(architecture, "gradients", batch, target)
        plans["warps"] = candidates.training_by_warps(architecture) if target.has_tensor_cores else None
        if batch == 1:
            plans["units"] = candidates.training_by_units(architecture, moments, nets, target)
            plans["lanes"] = candidates.by_lanes(architecture, moments, target)
    return {name: plan for name, plan in plans.items() if plan} | {"passes": None}


@overridable
@functools.lru_cache(256)
def plan_pass(architecture: Architecture, task: Task, nets: int, rows: int, target: Target) -> Plan:
    plans = pass_plans(architecture, task, nets, rows, target)
    at_once = _jobs_in_scratch(architecture, task, plans["tiles"], target) if "tiles" in plans else 1
    jobs = min(nets * ceil_div(rows, TILE_ROWS[-1]), at_once)
    is_endless = architecture.cells * rows > 5 * _LONGEST_JOB * at_once  # for one launch, which Ctrl-C must wait for
    is_dense = architecture.parameters > max(256, 48 * architecture.blocks)
    suits = {
        "multi_launch": architecture.cells >= 2**16 and (jobs < _enough_jobs(target) or is_endless),
        # With a few rows the weights' way from memory is all that counts, and `units` takes them straight to registers.
        "units": rows <= 4 and not target.is_cpu,
        # Padding to whole blocks is the tensor cores' cost (10,000 nets, 200 rows: 16-32-32-4 takes 246 µs on them and
        # 386 as `rows`; 7-33-19-3 takes 237 and 184).
        "warps": rows > max(8, architecture.blocks // 4) and (is_dense or "rows" not in plans),
        "rows": rows >= 8 and architecture.cells < 2**14 if target.is_cpu else rows > 4,
        "tiles": True,
    }
    return plans[next((name for name in suits if suits[name] and name in plans), "multi_launch")]


@overridable
@functools.lru_cache(256)
def plan_training(architecture: Architecture, moments: int, nets: int, batch: int, target: Target) -> Plan | None:
    """None where each step is so long that it is better shared out as passes."""
    plans = training_plans(architecture, moments, nets, batch, target)
    lanes, units = target.vector_bytes // architecture.type.itemsize, plans.get("units")
    is_deep = len(architecture.layers) > 2
    suits = {
        "passes": _is_step_long(architecture, nets, batch, target),
        "lanes": nets >= 4 * lanes,
        # Sums across warps are slow, and a second hidden layer needs one for each unit of the first.
        "units": units is not None and (target.is_cpu or units.team <= WARP or not is_deep),
        # With few nets it gains little, and compiles for longer.
        "warps": batch > 8 and nets >= 4 * target.units,
        "tiles": True,
    }
    return plans[next((name for name in suits if suits[name] and name in plans), "passes")]


@overridable
@functools.lru_cache(256)
def spread_pass(architecture: Architecture, task: Task, plan: Plan, nets: int, rows: int, target: Target) -> Spread:
    work = architecture.cells * rows * (3 if task == "gradients" else 1)
    tiles = ceil_div(rows, plan.rows_per_group)
    wanted = ceil_div(target.units * (1 if target.is_cpu else 8), nets)
    if target.is_cpu:
        wanted = min(wanted, 1 + work // 10**6)  # less is not worth a thread
        # Each part transposes the weights, and has a gradient to add up.
        if task == "gradients" or plan.is_multi_launch:
            wanted = min(wanted, ceil_div(rows, 4 * plan.rows))
    jobs = _jobs_in_scratch(architecture, task, plan, target)
    parts = 1 if plan.kind == "units" else min(tiles, jobs, max(wanted, int(work / _LONGEST_JOB) + 1))
    at_once = max(1, min(nets, jobs // parts, int(_LONGEST_JOB * target.units * 8 / work)))
    groups = ceil_div(target.units * (1 if target.is_cpu else 16), at_once * parts)
    return Spread(parts, groups if plan.is_multi_launch else 1, at_once)


def _jobs_in_scratch(architecture: Architecture, task: Task, plan: Plan, target: Target) -> int:
    job_bytes = max(1, scratch_cells(architecture, task, plan, target) * architecture.type.itemsize)
    return max(1, min(SCRATCH_BYTES // job_bytes, 2**22))


def scratch_cells(architecture: Architecture, task: Task, plan: Plan, target: Target) -> int:
    """Of device memory, for one job, its share of the gradient included."""
    if plan.kind != "tiles":
        return 0
    space = Workspace.of(architecture, task, plan.rows, target.is_cpu)
    off_chip = space.tile_cells * (not plan.tiles_on_chip) + space.transposed_cells * (not plan.matrices_on_chip)
    return off_chip + architecture.cells * (task == "gradients")


def step_cost(architecture: Architecture, plan: Plan, batch: int, target: Target) -> tuple[float, float]:
    """Roughly how many operations one net's training step takes, and at most how many seconds."""
    work, tiles = architecture.cells * (6 * round_up(batch, plan.rows) + 20), ceil_div(batch, plan.rows)
    if target.is_cpu:
        return work, (work / 4e10 + tiles * 1e-7) * architecture.type.itemsize / 4 * (3 if plan.kind == "lanes" else 1)
    return work, work / 3e10 * (architecture.type.itemsize / 4) ** 3 + tiles * (1e-6 if plan.kind == "units" else 4e-6)


def validation_seconds(architecture: Architecture, plan: Plan, rows: int, target: Target) -> float:
    """For one net, within its training kernel."""
    return step_cost(architecture, plan, plan.rows, target)[1] * ceil_div(rows, plan.rows) / 3


@overridable
def validates_apart(architecture: Architecture, plan: Plan, nets: int, rows: int, target: Target) -> bool:
    """Whether validation should be a pass of its own: one group would hold up Ctrl-C, or leave the others idle."""
    return validation_seconds(architecture, plan, rows, target) > (1e-3 if nets < _enough_jobs(target) else 0.05)


def _is_step_long(architecture: Architecture, nets: int, batch: int, target: Target) -> bool:
    """Whether there are too few nets to fill the device, and a group's step takes longer than a pass's launches."""
    if target.is_cpu:
        least = SHARED_STEP if batch >= LONG_BATCH else 2e7  # a short batch is shared out by stages, each a launch
        return nets < _enough_jobs(target) // 2 and 3 * architecture.cells * batch > least
    tile_seconds = 2e-6 + 5e-11 * architecture.cells * min(max(batch, 8), TILE_ROWS[-1])
    seconds = ceil_div(batch, TILE_ROWS[-1]) * tile_seconds * architecture.type.itemsize / 4
    return nets < 4 * target.units and seconds > 6e-5  # a step of passes takes 35 µs at least


def _enough_jobs(target: Target) -> int:
    return 16 if target.is_cpu else target.units
