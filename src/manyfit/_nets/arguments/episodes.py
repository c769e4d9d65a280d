"""The arguments of a rollout."""

from typing import Any

import numpy as np

from ..._arrays import Call
from ..._arrays.checks import check_row_count, checked_count, checked_flag
from ..._trace.arrays.moves import LONGEST_AXIS
from ..maths.architecture import Architecture
from ..maths.dynamics import Dynamics
from ..run.episodes import Rollout
from .arrays import view_of
from .tracing import Role, traced

LONGEST_VECTOR = LONGEST_AXIS  # that the tracer writes out
MOST_HIDDEN_UNITS = 4096  # a lane holds their signals


def checked_rollout(
    call: Call, architecture: Architecture, nets: int, step: Any, state: Any, steps: Any, observe: Any, record: Any
) -> Rollout:
    steps, record = checked_count(steps, "steps", 0), checked_flag(record, "record")
    view, (inputs, *hidden, outputs) = view_of(call, state, "state", architecture.type), architecture.sizes
    shape = view.shape
    if len(shape) not in (2, 3) or not shape[-1] or shape[:-2] not in ((), (1,), (nets,)):
        hint = " Add an axis: [None] makes one episode." * (len(shape) == 1)
        raise ValueError(f"state has shape {shape}; it must be (episodes, n), or ({nets}, episodes, n).{hint}")
    check_row_count(shape[-2], "state")
    if observe is None and shape[-1] != inputs:
        raise ValueError(
            f"state has {shape[-1]} entries, but the nets have {inputs} inputs. Pass observe=, a function from the "
            "state to the inputs."
        )
    if max(shape[-1], inputs, outputs) > LONGEST_VECTOR or sum(hidden) > MOST_HIDDEN_UNITS:
        raise ValueError(
            f"a rollout takes states, inputs and outputs of up to {LONGEST_VECTOR} entries, and {MOST_HIDDEN_UNITS:,} "
            f"hidden units; these are {shape[-1]}, {inputs}, {outputs} and {sum(hidden):,}. Loop over forward instead."
        )
    own = {"state": shape[-1]}
    stepping, captured = traced(step, Role("step", own | {"action": outputs}, own | {"reward": 1, "done": 1}))
    observing, seen = (None, []) if observe is None else traced(observe, Role("observe", own, {"the inputs": inputs}))
    with np.errstate(over="ignore"):
        numbers = {"step": np.array(captured, architecture.type), "observe": np.array(seen, architecture.type)}
    return Rollout(Dynamics(stepping, observing), numbers, view.broadcast((nets, *shape[-2:])), steps, record)
