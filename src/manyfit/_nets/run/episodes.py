"""The launches of a rollout."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Call, View
from ..._backends import Queue
from ..._progress import Backlog, Progress
from ..._sizes import spans
from ..kernels.episodes import Episodes, play
from ..kernels.operands import Source
from ..maths.dynamics import Dynamics, arguments_for
from ..plan.episodes import cut_episodes, launch_work, plan_episodes, step_work
from .passes import for_chosen, table_args
from .state import Members, allocate


class Rollout(NamedTuple):
    dynamics: Dynamics
    numbers: Mapping[str, np.ndarray]  # that "step" and "observe" captured
    state: View  # (nets, episodes, n)
    steps: int
    records: bool


def roll_out(
    members: Members, call: Call, job: Rollout, chosen: np.ndarray | None, progress: bool | None
) -> dict[str, Any]:
    """Its "returns", and its "states" if it records them."""
    architecture, (nets, episodes, size), target = members.architecture, job.state.shape, members.queue.target
    plan, each = plan_episodes(architecture, episodes, target), step_work(architecture, job.dynamics)
    each = int(each / members.device._speed(architecture.type.itemsize))
    shapes = {"returns": (nets, episodes)} | ({"states": (nets, episodes, job.steps + 1, size)} if job.records else {})

    def work(queue: Queue, views: Sequence[View], args: Mapping[str, Any]) -> None:
        spec, count = Episodes(architecture, job.dynamics, Source(views[0].dtype, 0), job.records), views[0].shape[0]
        groups, at_once, steps_at_once = cut_episodes(plan, count, episodes, job.steps, each, target)
        carried = at_once * plan.lanes * (size + 2) if steps_at_once < job.steps else 1
        given = {**members.args, **args, **table_args("state", views[0]), "nets": count, "episodes": episodes}
        for name, numbers in job.numbers.items():
            given |= arguments_for(name, numbers, queue.place)
        given |= {"carried": allocate(queue, carried, architecture.type), "steps": job.steps}
        backlog = Backlog(queue.finish, launch_work(target) / 2)
        for first, stop in spans(groups, at_once):
            for begin, end in spans(job.steps, steps_at_once) if job.steps else [(0, 0)]:
                lane_steps = (stop - first) * plan.lanes * (end - begin)
                backlog.admit(max(lane_steps * each, launch_work(target) * (steps_at_once < job.steps)))
                own = given | {"first_group": first, "begin": begin, "end": end}
                queue.launch((play, plan.lanes, spec, plan), stop - first, own, work=lane_steps * each)
                bar.advance(count * (stop - first) / groups * (end - begin))

    with Progress(progress, nets * job.steps, "Playing") as bar:
        return for_chosen(members, call, [job.state], shapes, chosen, work)
