"""Launching a program, and the rough times by which a device is chosen and work is cut into launches."""

from dataclasses import replace

from ..._backends import Arguments, Queue
from ..._backends.threads import thread_count
from ..._lang import F64, U16
from ..._planning import overridable
from ..._progress import Backlog, per_launch
from ..._sizes import round_up
from ..kernels.products.mailboxes import mailboxes_length
from ..kernels.program import Flow, Program, persistent_kernel, phase_kernel
from ..maths.layout import Sizes
from ..plan import Plan, cpu_groups, fits_a_lane

_CORE_RATE, _UNIT_RATE = 3e10, 1e11  # operations a second, of a CPU's core and of a GPU's multiprocessor
_CORE_PHASE, _GROUP_PHASE, _LAUNCHED_PHASE = 1e-7, 2e-6, 2e-5  # the least seconds that a phase takes
_CPU_TILE = 16  # units; a narrower layer takes a core as long
_LANE_OPERATION = 1e-9  # seconds, in a GPU's lane


def host_work(sizes: Sizes, jobs: int, phases: float) -> float:
    """The `work` of `Call.choose`, which takes all threads to be busy and a GPU's phases to need no least time."""
    padded = replace(sizes, visible=round_up(sizes.visible, _CPU_TILE), hidden=round_up(sizes.hidden, _CPU_TILE))
    work = jobs * (sizes if fits_a_lane(sizes) else padded).phase_work * sizes.type.itemsize / 4
    per_thread = work / min(thread_count(), cpu_groups(sizes, jobs))
    least_on_gpu = _LANE_OPERATION * sizes.phase_work / 2 if fits_a_lane(sizes) else _GROUP_PHASE
    return per_thread * thread_count() * phases if per_thread / _CORE_RATE > least_on_gpu else 0


@overridable
def phases_per_launch(queue: Queue, sizes: Sizes, plan: Plan, jobs: int) -> int:
    work, groups, speed = jobs * sizes.phase_work, plan.groups(jobs), queue.device._speed
    if sizes.type == F64:
        work *= max(16 / speed(4), 2 / speed(8)) if queue.device._is_gpu else 2
    else:
        work /= speed(4)
    if queue.device._is_gpu:
        waves = max(1, groups / queue.target.units)
        least = _GROUP_PHASE * waves if plan.groups_per_job else _LANE_OPERATION * work / jobs
        seconds = least + work / (_UNIT_RATE * min(groups, queue.target.units))
    else:
        seconds = (_CORE_PHASE * groups + work / _CORE_RATE) * (1 if queue.target.is_cpu else 10)
    return int(per_launch(seconds + plan.is_multi_launch * _LAUNCHED_PHASE))


def launch(queue: Queue, program: Program, sizes: Sizes, plan: Plan, args: Arguments, phases: int) -> None:
    """Run the program's sequence, of about `phases` phases, for `args["jobs"]` jobs."""
    groups, work = plan.groups(args["jobs"]), sizes.phase_work * args["jobs"]
    if not plan.is_multi_launch:
        own = {"arrived": queue.counter()} if plan.groups_per_job > 1 else {}
        if plan.uses_mailboxes:
            own["mailboxes"] = queue.allocate(args["jobs"] * mailboxes_length(sizes) * U16.itemsize)
        queue.launch((persistent_kernel, plan.lanes, program, sizes, plan), groups, {**args, **own}, work=work * phases)
        return

    backlog = Backlog(queue.finish, max(1, phases_per_launch(queue, sizes, plan, args["jobs"])))

    def run(phase: str, **counters: int) -> None:
        backlog.admit(1)
        spec = phase_kernel, plan.lanes, program, sizes, plan, phase, tuple(counters)
        queue.launch(spec, groups, {**args, **counters}, work=work)

    program.sequence(Flow(args.__getitem__, range, run, lambda: None, is_multi_launch=True))
