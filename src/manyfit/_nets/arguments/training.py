"""Checking the arguments of `Population.fit`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.checks import checked_choice, checked_count
from ..maths.optimisers import DEFAULT_RATES
from ..run.state import Members
from . import arrays

_AUTO_BATCH = 32


def checked_batch(batch_size: Any, optimiser: str, rows: int) -> int:
    if isinstance(batch_size, str):
        checked_choice(batch_size, "batch_size", ["auto"], ", a number of rows, or None for all")
        batch_size = None if optimiser == "rprop" else _AUTO_BATCH
    return rows if batch_size is None else min(rows, checked_count(batch_size, "batch_size", 1, 2**63))


def checked_rates(optimiser: str, learning_rate: Any, momentum: Any, weight_decay: Any, nets: int) -> np.ndarray:
    rate = DEFAULT_RATES[optimiser] if learning_rate is None else learning_rate
    given = {"learning_rate": rate, "momentum": momentum, "weight_decay": weight_decay}
    rates = [arrays.per_net(value, name, nets) for name, value in given.items()]
    if optimiser != "sgd" and rates[1].any():
        raise ValueError(f'momentum is {rates[1].max()}, but optimizer is "{optimiser}". Use optimizer="sgd" with it.')
    if optimiser == "rprop" and rates[2].any():
        raise ValueError(f'weight_decay is {rates[2].max()}, but RPROP has none. Use optimizer="adam" or "sgd".')
    return np.stack(rates, axis=1)


def checked_tables(members: Members, x: Any, y: Any, sample_weight: Any, validation: Any, loss: str) -> dict[str, View]:
    architecture, nets = members.architecture, len(members)
    pairs = {"": (x, y)}
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError(f"validation must be a pair (x, y) of held-out rows, not {type(validation).__name__}.")
        pairs["validation_"] = validation[0], validation[1]
    tables = {}
    for prefix, (inputs, targets) in pairs.items():
        call = arrays.call_on(members.device, inputs)
        x_name, y_name = (f"{prefix.replace('_', ' ')}{name}" for name in "xy")
        tables[f"{prefix}x"] = view = arrays.inputs(call, inputs, x_name, architecture, nets)
        rows, counts = view.shape[1], None
        tables[f"{prefix}y"] = wanted = arrays.targets(call, targets, y_name, architecture, nets, rows)
        if sample_weight is not None and not prefix:
            weights = arrays.sample_weights(sample_weight, nets, rows, architecture.type)
            tables["sample_weight"] = View.of(weights[..., None]).broadcast((nets, rows, 1))
            counts = weights.min(axis=0) > 0
        arrays.check_shared_rows(view, x_name, counts)
        arrays.check_shared_rows(wanted, y_name, counts, are_probabilities=loss == "cross_entropy")
    return tables
