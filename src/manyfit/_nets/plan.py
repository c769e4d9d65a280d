"""Which kernel runs a call, and in what shape. Measurements are from an H100 and a Zen 3 core, in float32."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Literal

from .._backends import Device
from .._lang import Target
from .architecture import Architecture, power_of_two, round_up
from .workspace import Task, Workspace

SCRATCH_BYTES = 2**27  # of device memory, for the nets that are worked on at once
_TILE_ROWS = (1, 4, 8, 16, 32)
_STAGED_ROWS = 128  # that share each read of a large net's weights
_LONGEST_JOB = 2e9  # multiply-adds that one group does between two chances to stop
_REGISTERS = 240  # that a lane may fill with weights
_WARP = 32


@dataclass(frozen=True)
class Plan:
    """`units`: a lane owns a unit of each layer, with its weights in registers, and the team takes one row at a time.
    `lanes`: a lane of a CPU's vector trains a whole net, one row at a time.
    `rows`: a lane takes `rows` rows through the whole net in registers.
    `tiles`: a group takes `rows` rows through the net as matrix products, which works at any size.
    """

    kind: Literal["units", "lanes", "rows", "tiles"]
    lanes: int
    rows: int = 1
    team: int = 0  # lanes per net, for `units` and `lanes`
    registers: int = 0  # per lane, where the compiler's own choice would keep too few groups running, or spill
    tiles_on_chip: bool = False
    matrices_on_chip: bool = False
    is_staged: bool = False  # each stage of a tile is a launch, so that several groups can share it

    @property
    def nets_per_group(self) -> int:
        return self.lanes // (self.team or self.lanes)


@dataclass(frozen=True)
class Spread:
    """How a pass is cut up. Kernels are not specialised on this."""

    parts: int  # jobs that share one net's rows
    crew: int  # groups per job
    nets: int  # per launch


@functools.cache
def limits(device: Device) -> Target:
    """What to plan for. An OpenCL driver for CPUs keeps every lane's values on one thread's stack, unchecked."""
    target = device._target
    return target if device._is_gpu or target.is_cpu else replace(target, max_lanes=min(_WARP, target.max_lanes))


@functools.lru_cache(256)
def plan_pass(architecture: Architecture, task: Task, nets: int, rows: int, target: Target) -> Plan:
    """For one pass over `rows` rows."""
    if task in ("outputs", "loss") and not target.is_cpu:
        # With a few rows the weights' way from memory is all that counts, and `units` takes them straight to registers.
        plan = _units(architecture, 0, target, lanes=128) if rows <= 4 else None
        if plan := plan or (_rows(architecture, rows, target) if rows > 4 else None):
            return plan
    jobs = nets * -(-rows // _TILE_ROWS[-1])
    is_large = architecture.cells >= 2**16 and jobs < _enough_jobs(target)
    if is_large or architecture.cells * _TILE_ROWS[-1] > _LONGEST_JOB:
        lanes = architecture.strip if target.is_cpu else min(64, target.max_lanes)
        return Plan("tiles", lanes, _STAGED_ROWS if rows > 96 else _tile_rows(rows), is_staged=True)
    return _tiles(architecture, task, rows, target)


@functools.lru_cache(256)
def plan_training(
    architecture: Architecture, moments: int, nets: int, batch: int, validation_rows: int, target: Target
) -> Plan | None:
    """For whole epochs in one kernel, or None where each step is so long that it is better shared out as passes."""
    step = 3 * architecture.cells * batch
    if max(step, architecture.cells * validation_rows) > _LONGEST_JOB:
        return None
    if nets < _enough_jobs(target) // 2 and step > (2e7 if target.is_cpu else 3e6):  # ten times a step's launches
        return None
    online = batch == 1 and (
        _lanes(architecture, moments, nets, target) or _units(architecture, moments, target, _WARP)
    )
    return online or _tiles(architecture, "gradients", batch, target)


@functools.lru_cache(256)
def spread_pass(architecture: Architecture, task: Task, plan: Plan, nets: int, rows: int, target: Target) -> Spread:
    work = architecture.cells * rows * (3 if task == "gradients" else 1)
    tiles = -(-rows // (plan.rows * (plan.lanes if plan.kind == "rows" else 1)))
    wanted = -(-target.units * (1 if target.is_cpu else 8) // nets)
    if target.is_cpu:
        wanted = min(wanted, 1 + work // 10**6)  # less is not worth a thread
    job_bytes = max(1, scratch_cells(architecture, task, plan, target) * architecture.type.itemsize)
    jobs = max(1, min(SCRATCH_BYTES // job_bytes, 2**22))
    parts = 1 if plan.kind == "units" else min(tiles, jobs, max(wanted, int(work / _LONGEST_JOB) + 1))
    at_once = max(1, min(nets, jobs // parts, int(_LONGEST_JOB * target.units * 8 / work)))
    crew = -(-target.units * (1 if target.is_cpu else 16) // (at_once * parts)) if plan.is_staged else 1
    return Spread(parts, crew, at_once)


def scratch_cells(architecture: Architecture, task: Task, plan: Plan, target: Target) -> int:
    """Of device memory, for one job, its share of the gradient included."""
    if plan.kind != "tiles":
        return 0
    space = Workspace.of(architecture, task, plan.rows, target.is_cpu)
    off_chip = space.tile_cells * (not plan.tiles_on_chip) + space.transposed_cells * (not plan.matrices_on_chip)
    return off_chip + architecture.cells * (task == "gradients")


def step_cost(architecture: Architecture, plan: Plan, batch: int, target: Target) -> tuple[float, float]:
    """Roughly how many operations one net's training step takes, and how many seconds."""
    work = architecture.cells * (6 * round_up(batch, plan.rows) + 20)
    if target.is_cpu:
        return work, (work / 4e10 + 1e-7) * architecture.type.itemsize / 4 * (3 if plan.kind == "lanes" else 1)
    return work, work / 3e10 * (architecture.type.itemsize / 4) ** 3 + (1e-6 if plan.kind == "units" else 4e-6)


def _enough_jobs(target: Target) -> int:
    return 16 if target.is_cpu else target.units


def _units(architecture: Architecture, moments: int, target: Target, lanes: int) -> Plan | None:
    *hidden, last = architecture.layers
    if not hidden:
        return None
    team = max(4, power_of_two(max(layer.outputs for layer in hidden)))
    weights = sum(layer.inputs + 1 for layer in hidden) + 2 * last.outputs
    numbers = weights * (1 + moments) + sum(layer.inputs for layer in hidden)
    if team > min(64, target.max_lanes) or last.outputs > 16:
        return None
    registers = numbers * (1 if target.is_cpu else architecture.type.itemsize // 4)
    if registers > _REGISTERS:
        return None
    # Sixteen warps to a multiprocessor train 4,096 nets 30-10-1 in 4.2 ms; the compiler's thirteen take 5.4.
    limit = 128 if moments and 64 < registers <= 104 else 0
    return Plan("units", team if target.is_cpu else min(max(team, lanes), target.max_lanes), team=team, registers=limit)


def _lanes(architecture: Architecture, moments: int, nets: int, target: Target) -> Plan | None:
    """For enough nets to fill some vectors, whose weights about fit the first-level cache together."""
    lanes = target.vector_bytes // architecture.type.itemsize
    fits = architecture.parameters * (1 + moments) <= 2048 and sum(architecture.sizes[1:]) <= 64
    return Plan("lanes", lanes, team=1) if target.is_cpu and fits and nets >= 4 * lanes else None


def _rows(architecture: Architecture, rows: int, target: Target) -> Plan | None:
    registers = max(layer.inputs + layer.outputs for layer in architecture.layers) * architecture.type.itemsize // 4
    fits = architecture.cells * architecture.type.itemsize <= target.on_chip_bytes // 2
    if architecture.parameters > 2500 or registers > 160 or not fits:  # the code is unrolled
        return None
    if architecture.parameters <= 128:
        # Memory is the limit (4-8-1, 256 rows: 480 µs with a warp and four rows a lane, 667 with four warps and two).
        return Plan("rows", min(_WARP, target.max_lanes), 4 if rows > 2 * _WARP and registers <= 24 else 1)
    # Two rows halve the loads of weights per product, and warps that keep in step share the long code's way through
    # the instruction cache (16-32-32-4, 1,024 rows: 467 µs with 256 lanes, 511 with 128, 559 with one row).
    each = 2 if rows > _WARP and registers <= 80 else 1
    lanes = next((n for n in (256, 128) if rows >= n * each), _WARP)
    return Plan("rows", min(lanes, target.max_lanes), each, registers=128 if registers * each <= 128 else 0)


def _tiles(architecture: Architecture, task: Task, rows: int, target: Target) -> Plan:
    rows = _tile_rows(rows)
    space = Workspace.of(architecture, task, rows, target.is_cpu)
    matrices = space.transposed_cells + architecture.cells * ((task == "gradients") + (not target.is_cpu))
    # What is left over is for the order of rows and the team's sums. Two groups should fit a multiprocessor.
    room = (target.on_chip_bytes if target.on_chip_bytes < 2**17 else target.on_chip_bytes // 2) - 4096
    room //= architecture.type.itemsize
    lanes = _tile_lanes(architecture, rows, target)
    is_roomy = lanes <= 128 and 128 * lanes <= space.tile_cells + matrices <= room
    return Plan(
        "tiles",
        lanes,
        rows,
        registers=168 if is_roomy else 0,  # on-chip memory limits the groups anyway
        tiles_on_chip=space.tile_cells <= room,
        matrices_on_chip=space.tile_cells + matrices <= room,
    )


def _tile_rows(rows: int) -> int:
    return next((each for each in _TILE_ROWS if each >= rows), _TILE_ROWS[-1])


def _tile_lanes(architecture: Architecture, rows: int, target: Target) -> int:
    if target.is_cpu:
        return architecture.strip
    entries = max(max(layer.width for layer in architecture.layers) * rows, architecture.cells // 4)
    return min(max(power_of_two(entries // 16), _WARP), 256, target.max_lanes)
