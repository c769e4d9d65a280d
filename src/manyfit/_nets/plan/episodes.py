"""How the lanes of a rollout, which play one episode each, find their nets' weights."""

from typing import Literal, NamedTuple

from ..._expr.operations import operation_count
from ..._lang import Target
from ..._planning import overridable
from ..._sizes import ceil_div, power_below, power_of_two
from ..maths.architecture import Architecture
from ..maths.dynamics import Dynamics

_REGISTER_BYTES = 4 * 176  # of a GPU lane's 255 registers; the state and the physics need the rest
_FEWEST_LANES = 4  # LLVM aborts on the masks of a single lane
_CPU_COPIED = 1024  # weights, each a vector in the cache


class EpisodePlan(NamedTuple):
    lanes: int
    weights: Literal["registers", "private", "memory"]
    units: int  # that a loop sums at once, a multiple of four; in registers the layers are written out
    shares_net: bool = False  # all lanes of a group play the same net
    registers: int = 0  # see `limit_registers`


@overridable
def plan_episodes(architecture: Architecture, episodes: int, target: Target) -> EpisodePlan:
    if not target.is_cpu:  # small groups fill a multiprocessor evenly, whatever their registers
        is_small = architecture.parameters * architecture.type.itemsize <= _REGISTER_BYTES
        return EpisodePlan(min(64, target.max_lanes), "registers" if is_small else "memory", 16)
    lanes = max(_FEWEST_LANES, target.vector_bytes // architecture.type.itemsize)
    if architecture.parameters <= _CPU_COPIED:  # two vectors, since one step is a long chain
        return EpisodePlan(2 * lanes, "private", 4)
    fitting = min(lanes, power_below(target.on_chip_bytes // (architecture.parameters * architecture.type.itemsize)))
    if fitting >= _FEWEST_LANES and 2 * episodes < fitting:  # one net's episodes would leave most lanes idle
        return EpisodePlan(fitting, "private", 8)
    return EpisodePlan(min(lanes, power_of_two(max(episodes, _FEWEST_LANES))), "memory", 8, shares_net=True)


def step_work(architecture: Architecture, dynamics: Dynamics) -> int:
    """Of one step of one episode, in rough operations."""
    physics = sum(operation_count(each.steps) for each in dynamics if each is not None)
    return 2 * architecture.parameters + 10 * sum(architecture.sizes) + physics + 4 * dynamics.size


class Launches(NamedTuple):
    groups: int  # of all launches
    groups_at_once: int
    steps_at_once: int


def cut_episodes(plan: EpisodePlan, nets: int, episodes: int, steps: int, work: int, target: Target) -> Launches:
    """Into launches of about a tenth of a second, which fill the device."""
    groups = nets * ceil_div(episodes, plan.lanes) if plan.shares_net else ceil_div(nets * episodes, plan.lanes)
    most, filling = launch_work(target) / (work * plan.lanes), target.units * (1 if target.is_cpu else 16)
    at_once = min(groups, max(filling, int(most / max(steps, 1))), 2**24)
    return Launches(groups, at_once, max(1, int(most / max(at_once, filling))))


@overridable
def launch_work(target: Target) -> float:
    return 1e10 if target.is_cpu else 2e10 * target.units
