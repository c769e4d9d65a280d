"""How each kind of plan computes the two matrix products that every algorithm here is made of."""

from .... import _lang as lang
from ...maths.layout import Shape
from ...plan import Plan
from .base import CrewSchedule, Layer, Learn, Schedule
from .cpu import CpuSchedule
from .lane import LaneSchedule
from .mailboxes import posts_length
from .simt import AdderSchedule
from .tensor_cores import TensorSchedule

__all__ = ["CrewSchedule", "Layer", "Learn", "Schedule", "posts_length", "schedule_for"]


def schedule_for(shape: Shape, plan: Plan) -> Schedule:
    lang.flush_denormals()
    if not plan.crew:
        return LaneSchedule(shape, plan)
    if lang.target().is_cpu:
        return CpuSchedule(shape, plan)
    return TensorSchedule(shape, plan) if plan.uses_tensor_cores else AdderSchedule(shape, plan)
