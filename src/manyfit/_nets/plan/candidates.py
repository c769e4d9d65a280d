"""Each kind of plan in its best shape for a call, where it can run the call at all. `choice` chooses between them.

Measurements are from an H100 and a Zen 3 core, in float32.
"""

from dataclasses import dataclass
from typing import Literal

from ..._lang import F32, Target
from ..._lang.tensor_cores.tf32 import SIDE, WARP
from ..._sizes import ceil_div, power_of_two
from ..maths.architecture import QUAD, Architecture, blocks_in
from .workspace import Task, Workspace

TILE_ROWS = (1, 4, 8, 16, 32)
_MULTI_LAUNCH_ROWS = 128  # that share each read of a large net's weights
_WIDE_NET = 2**17  # units, beyond which a full tile would take too much scratch memory
_REGISTERS = 240  # that a lane may fill with weights


@dataclass(frozen=True)
class Plan:
    """`units`: a lane owns a few units of each layer, weights in registers, and the team takes one row at a time.
    `lanes`: a lane of a CPU's vector trains a whole net, one row at a time.
    `rows`: a lane takes `rows` rows through the whole net.
    `warps`: a warp takes 16 rows through the net in registers, and multiplies on tensor cores.
    `tiles`: a group takes `rows` rows through the net as matrix products, which works at any size.
    """

    kind: Literal["units", "lanes", "rows", "warps", "tiles"]
    lanes: int
    rows: int = 1
    team: int = 0  # lanes per net, for `units` and `lanes`
    registers: int = 0  # per lane, where the compiler's own choice would keep too few groups running, or spill
    tiles_on_chip: bool = False
    matrices_on_chip: bool = False
    is_multi_launch: bool = False  # each stage of a tile is a launch, so that several groups can share it

    @property
    def nets_per_group(self) -> int:
        return self.lanes // (self.team or self.lanes)

    @property
    def rows_per_group(self) -> int:
        return self.rows * {"rows": self.lanes, "warps": self.lanes // WARP}.get(self.kind, 1)


def by_units(architecture: Architecture, moments: int, target: Target, lanes: int, team: int = 0) -> Plan | None:
    """By default the team has a lane for every unit."""
    *hidden, last = architecture.layers
    if not hidden:
        return None
    whole = max(4, power_of_two(max(layer.outputs for layer in hidden)))
    team = min(team or whole, whole)
    weights = sum((layer.inputs + 1) * ceil_div(layer.outputs, team) for layer in hidden)
    weights += (ceil_div(last.inputs, team) + 1) * last.outputs
    numbers = weights * (1 + moments) + sum(layer.inputs for layer in hidden)
    registers = numbers * (1 if target.is_cpu else architecture.type.itemsize // 4)
    if team > min(64, target.max_lanes) or last.outputs > 16 or registers > _REGISTERS:
        return None
    # Sixteen warps to a multiprocessor train 4,096 nets 30-10-1 in 4.2 ms; the compiler's thirteen take 5.4.
    limit = 128 if moments and team == whole and 64 < registers <= 104 else 0
    return Plan("units", team if target.is_cpu else min(max(team, lanes), target.max_lanes), team=team, registers=limit)


def training_by_units(architecture: Architecture, moments: int, nets: int, target: Target) -> Plan | None:
    """On a GPU, the smallest team that still gives every scheduler a warp, since it wastes fewest lanes.

    4,096 nets 12-20-2 take 5.4 ms in teams of 32 and 2.9 in teams of 4; 1,024 take 2.3 and 2.7.
    """
    teams = () if target.is_cpu else (4, 8, 16, WARP)
    plans = [plan for team in teams if (plan := by_units(architecture, moments, target, WARP, team))]
    busy = [plan for plan in plans if nets * plan.team >= 3 * target.units * WARP]
    return busy[0] if busy else plans[-1] if plans else by_units(architecture, moments, target, WARP)


def by_lanes(architecture: Architecture, moments: int, target: Target) -> Plan | None:
    """For nets whose weights about fit the first-level cache together."""
    lanes = target.vector_bytes // architecture.type.itemsize
    fits = architecture.parameters * (1 + moments) <= 2048 and sum(architecture.sizes[1:]) <= 64
    return Plan("lanes", lanes, team=1) if target.is_cpu and fits else None


def by_rows(architecture: Architecture, rows: int, target: Target) -> Plan | None:
    if target.is_cpu:
        lanes = target.vector_bytes // architecture.type.itemsize
        fits = sum(architecture.sizes) * 2 * target.vector_bytes <= target.on_chip_bytes
        return Plan("rows", lanes * (2 if rows > lanes else 1)) if fits else None
    registers = max(layer.inputs + layer.outputs for layer in architecture.layers) * architecture.type.itemsize // 4
    fits = architecture.cells * architecture.type.itemsize <= target.on_chip_bytes // 2
    if architecture.parameters > 2500 or registers > 160 or not fits:  # the code is unrolled
        return None
    if architecture.parameters <= 128:
        # Memory is the limit (4-8-1, 256 rows: 480 µs with a warp and four rows a lane, 667 with four warps and two).
        return Plan("rows", min(WARP, target.max_lanes), 4 if rows > 2 * WARP and registers <= 24 else 1)
    # Two rows halve the loads of weights per product, and warps that keep in step share the long code's way through
    # the instruction cache (16-32-32-4, 1,024 rows: 467 µs with 256 lanes, 511 with 128, 559 with one row).
    each = 2 if rows > WARP and registers <= 80 else 1
    lanes = next((n for n in (256, 128) if rows >= n * each), WARP)
    return Plan("rows", min(lanes, target.max_lanes), each, registers=128 if registers * each <= 128 else 0)


def by_warps(architecture: Architecture, rows: int, target: Target) -> Plan | None:
    widest = max(blocks_in(layer.inputs) * 2 + blocks_in(layer.outputs) for layer in architecture.layers)
    most = min(320, target.on_chip_bytes // 1024)  # the code is unrolled, and a split block takes 512 bytes
    if architecture.type != F32 or architecture.blocks > most or widest > 32:
        return None
    # 16-32-32-4, 1,024 rows: 332 µs with two warps and 128 registers, 354 with one warp, 350 with 96 registers. Weights
    # held in registers, or 32 rows a warp, gain nothing.
    is_small = architecture.blocks <= 32 and widest <= 12
    lanes = min(WARP * min(2 if is_small else 4, power_of_two(rows // 64)), target.max_lanes)
    return Plan("warps", lanes, 2 * SIDE, registers=128 if is_small else 0)


def training_by_warps(architecture: Architecture) -> Plan | None:
    """The gradient, signals and slopes must leave half the registers for operands; 16-32-32-4 just does."""
    registers = 2 * architecture.blocks + sum(map(blocks_in, architecture.sizes)) * 6
    return Plan("warps", WARP, 2 * SIDE) if architecture.type == F32 and registers <= 136 else None


def by_multi_launch(architecture: Architecture, rows: int, target: Target) -> Plan:
    lanes = architecture.strip if target.is_cpu else min(64, target.max_lanes)
    rows = _MULTI_LAUNCH_ROWS if rows > 96 and sum(architecture.sizes) <= _WIDE_NET else _tile_rows(rows, architecture)
    return Plan("tiles", lanes, rows, is_multi_launch=True)


def by_tiles(architecture: Architecture, task: Task, rows: int, target: Target) -> Plan:
    rows = _tile_rows(rows, architecture)
    space = Workspace.of(architecture, task, rows, target.is_cpu)
    matrices = space.transposed_cells + architecture.cells * ((task == "gradients") + (not target.is_cpu))
    # What is left over is for the order of rows and the team's sums. Two groups should fit a multiprocessor.
    room = (target.on_chip_bytes if target.on_chip_bytes < 2**17 else target.on_chip_bytes // 2) - 4096
    room //= architecture.type.itemsize
    lanes = _tile_lanes(architecture, rows, target)
    tiles_fit, all_fit = space.tile_cells <= room, space.tile_cells + matrices <= room
    is_roomy = all_fit and lanes <= 128 and 128 * lanes <= space.tile_cells + matrices
    registers = 168 if is_roomy else 0  # on-chip memory limits the groups anyway
    return Plan("tiles", lanes, rows, registers=registers, tiles_on_chip=tiles_fit, matrices_on_chip=all_fit)


def _tile_rows(rows: int, architecture: Architecture) -> int:
    most = TILE_ROWS[-1] if sum(architecture.sizes) <= _WIDE_NET else QUAD
    return next((each for each in TILE_ROWS if rows <= each < most), most)


def _tile_lanes(architecture: Architecture, rows: int, target: Target) -> int:
    if target.is_cpu:
        return architecture.strip
    entries = max(max(layer.width for layer in architecture.layers) * rows, architecture.cells // 4)
    return min(max(power_of_two(entries // 16), WARP), 256, target.max_lanes)
