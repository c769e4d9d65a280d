"""The passes that reduce one piece of data on a device: planned once, and then only launched."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._arrays.transfer import offsets
from ..._arrays.view import Shape, View
from ..._backends import Arguments, Given, Memory, Queue, Step
from ..._lang import Target
from ..._planning import holds_plans
from ..kernels.addressing import Recipe, layout_arguments
from ..kernels.slices import KERNELS
from ..kernels.sources import Source, States
from ..maths.statistic import Statistic
from ..plan import choice
from ..plan.layout import INDEX, OUT, Axis, Layout, first_pass, forwards, layout_of

recipe_for = functools.lru_cache(1024)(Recipe)


class Schedule(NamedTuple):
    """The steps are given the scratch memory, the operands, the function's numbers if it has any, and the outputs."""

    steps: tuple[Step, ...]
    scratch_bytes: int

    def run(self, queue: Queue, args: Arguments, memories: Sequence[Memory]) -> None:
        """`args` has the numbers that the statistic asks of a launch."""
        memories = [queue.allocate(self.scratch_bytes) if self.scratch_bytes else Memory(None, 0), *memories]
        for step in self.steps:
            queue.launch(step.key, step.groups, {**args, **step.placed(memories)}, work=step.work)


def skews_of(views: Sequence[View], target: Target) -> tuple[int, ...]:
    """A CPU does not care about alignment, so its results do not depend on it."""
    if target.is_cpu:
        return (0,) * len(views)
    return tuple([view.memory.address % choice.VECTOR_BYTES // view.dtype.itemsize for view in views])


def work_of(elements: int, source: Source) -> float:
    """In the back ends' rough operations. A core reads a byte in about the time of one and a half."""
    return elements * (1.5 * sum(type.itemsize for type in source.types) + source.cost)


def numbered(prefix: str, fields: Sequence[Any]) -> dict[str, Any]:
    return {f"{prefix}{k}": field for k, field in enumerate(fields)}


def state_places(statistic: Statistic, count: int, start: int = 0) -> list[int]:
    """Where each field of `count` states starts, and then where the last ends."""
    return offsets([count * type.itemsize for type in statistic.state_types], start)


@functools.lru_cache(256)
def schedule(
    statistic: Statistic, source: Source, axes: tuple[Axis, ...], skews: tuple[int, ...], target: Target, finishes: bool
) -> Schedule:
    """The last pass stores results if `finishes`, and otherwise the fields of states."""
    turned, starts = forwards(axes)
    skews = tuple(skew + start for skew, start in zip(skews, starts, strict=False))
    read = {f"in{k}": Given(1 + k, starts[k] * type.itemsize) for k, type in enumerate(source.types)}
    if source.has_numbers:
        read["numbers"] = Given(1 + len(read))
    stored = statistic.outputs if finishes else numbered("state", statistic.state_types)
    outputs = {name: Given(k, starts[OUT] * stored[name].itemsize) for k, name in enumerate(stored, 1 + len(read))}
    steps: list[Step] = []
    used = 0

    def add(launch: choice.Launch, layout: Layout, written: dict[str, Given], finishes: bool) -> None:
        spec = KERNELS[launch.plan.kernel], launch.plan.lanes, recipe_for(statistic, source, launch.plan, finishes)
        args = {**layout_arguments(layout), **launch.args, "part_stride": layout.slices, **read, **written}
        steps.append(Step(spec, launch.groups, args, work_of(layout.slices * layout.reduced.length, source)))

    while True:
        reduced, others, kept = first_pass(turned)
        layout = layout_of(kept, reduced)
        if not others and (launch := _plan(statistic, source, layout, skews, target)).parts == 1:
            add(launch, layout, outputs, finishes)
            return Schedule(tuple(steps), used)
        renumbered = dense([*others, *kept])
        layout = layout_of(renumbered, reduced)
        launch = _plan(statistic, source, layout, skews, target)
        *places, used = state_places(statistic, launch.parts * layout.slices, used)
        fields = [Given(0, place) for place in places]
        add(launch, layout, numbered("state", fields), False)
        source, skews = States(statistic.state_types), (0,) * len(fields)
        read = numbered("in", fields)
        turned = [Axis(launch.parts, (*[layout.slices] * len(fields), 0, 0))]
        for before, after in zip([*others, *kept], renumbered, strict=True):
            turned.append(Axis(before.length, (*[after.strides[OUT]] * len(fields), before.strides[OUT], 0)))


holds_plans(schedule.cache_clear)


def dense(axes: Sequence[Axis]) -> list[Axis]:
    """The axes with an output of their own, without gaps and in the operands' order: the states of one part."""
    order = sorted(range(len(axes)), key=lambda k: -axes[k].reach)
    strides = {k: math.prod(axes[later].length for later in order[place + 1 :]) for place, k in enumerate(order)}
    return [Axis(length, (*each[:OUT], strides[k], each[INDEX])) for k, (length, each) in enumerate(axes)]


def _plan(statistic: Statistic, source: Source, layout: Layout, skews: Shape, target: Target) -> choice.Launch:
    sizes = tuple(type.itemsize for type in source.types)
    problem = choice.Problem(layout, sizes, skews, statistic.state_bytes, isinstance(source, States))
    return choice.plan_pass(problem, target, choice.tuning_for(target))
