"""From the arguments of `Population.fit` to checked `Settings`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._arrays import Call, View
from ..._arrays.checks import LARGEST_COUNT, checked_choice, checked_count, checked_flag, checked_seed
from ..maths.optimisers import DEFAULT_RATES
from ..run.state import Members
from ..run.training import Settings
from . import arrays

_AUTO_BATCH = 32


def checked_settings(
    members: Members,
    x: Any,
    y: Any,
    *,
    epochs: Any,
    batch_size: Any,
    optimizer: Any,
    learning_rate: Any,
    momentum: Any,
    weight_decay: Any,
    loss: Any,
    sample_weight: Any,
    validation: Any,
    patience: Any,
    stop_ratio: Any,
    shuffle: Any,
    seed: Any,
) -> Settings:
    arrays.check_loss(loss, members.architecture)
    checked_choice(optimizer, "optimizer", DEFAULT_RATES)
    for name, value in (("patience", patience), ("stop_ratio", stop_ratio)):
        if value is not None and validation is None:
            raise ValueError(f"{name} is {value!r}, but it watches the validation loss. Pass validation=(x, y) too.")
    tables = _tables(members, x, y, sample_weight, validation, loss)
    return Settings(
        tables,
        checked_count(epochs, "epochs", 0),
        _batch(batch_size, optimizer, tables["x"].shape[1]),
        optimizer,
        _rates(optimizer, learning_rate, momentum, weight_decay, len(members)),
        loss,
        LARGEST_COUNT if patience is None else checked_count(patience, "patience", 1),
        math.inf if stop_ratio is None else arrays.real(stop_ratio, "stop_ratio", 1),
        checked_flag(shuffle, "shuffle"),
        checked_seed(seed),
    )


def _batch(batch_size: Any, optimiser: str, rows: int) -> int:
    if isinstance(batch_size, str):
        checked_choice(batch_size, "batch_size", ["auto"], ", a number of rows, or None for all")
        batch_size = None if optimiser == "rprop" else _AUTO_BATCH
    return rows if batch_size is None else min(rows, checked_count(batch_size, "batch_size", 1, 2**63))


def _rates(optimiser: str, learning_rate: Any, momentum: Any, weight_decay: Any, nets: int) -> np.ndarray:
    rates = [
        arrays.per_net(DEFAULT_RATES[optimiser] if learning_rate is None else learning_rate, "learning_rate", nets),
        arrays.per_net(momentum, "momentum", nets),
        arrays.per_net(weight_decay, "weight_decay", nets),
    ]
    if optimiser != "sgd" and rates[1].any():
        raise ValueError(f'momentum is {rates[1].max()}, but optimizer is "{optimiser}". Use optimizer="sgd" with it.')
    if optimiser == "rprop" and rates[2].any():
        raise ValueError(f'weight_decay is {rates[2].max()}, but RPROP has none. Use optimizer="adam" or "sgd".')
    return np.stack(rates, axis=1)


def _tables(members: Members, x: Any, y: Any, sample_weight: Any, validation: Any, loss: str) -> dict[str, View]:
    architecture, nets = members.architecture, len(members)
    pairs = {"": (x, y)}
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError(f"validation must be a pair (x, y) of held-out rows, not {type(validation).__name__}.")
        pairs["validation_"] = validation[0], validation[1]
    tables = {}
    for prefix, (inputs, targets) in pairs.items():
        call = Call(inputs, members.device)
        call.choose(0, 0, float64=False)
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
