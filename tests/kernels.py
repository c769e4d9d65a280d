"""Running a bare kernel on NumPy arrays, and the kernels that several tests run."""

import numpy as np

from manyfit import _lang as lang
from manyfit._backends import find
from manyfit._lang import F64, I32


def lanes_on(device):
    return 16 if device == "cpu" else 64


def run(device, body, *spec, groups=1, lanes=None, on_chip=0, **args):
    """Launch `body(*spec)` and copy every array argument back in place."""
    arrays = {name: value for name, value in args.items() if isinstance(value, np.ndarray)}
    with find(device)._queue() as queue:
        placed = {name: queue.place(array.copy()) for name, array in arrays.items()}
        queue.launch((body, lanes or lanes_on(device), *spec), groups, args | placed, on_chip=on_chip)
        for name, array in arrays.items():
            queue.read(array, placed[name])


def thread():
    return lang.group() * lang.Team().size + lang.lane()


def collectives(size):
    team, i = lang.Team(size), thread()
    value, out = lang.buffer("a", F64)[i], lang.buffer("out", F64)
    total, count = team.sum([value, (value > 0).to(I32)])
    results = [total, count, team.max(value), team.broadcast(value, size - 1), team.any(value > 1)]
    for k, result in enumerate(results):
        out[i * 5 + k] = result.to(F64)


def spread_phase():
    cells = lang.buffer("cells", I32)
    with lang.when(lang.buffer("pending", I32)[0] > 0):
        lang.buffer("copies", I32)[thread()] = cells[lang.groups() * lang.Team().size - 1 - thread()]


def count_phase():
    team, pending = lang.Team(), lang.buffer("pending", I32)
    is_running = pending[0] > 0
    team.barrier()
    with lang.when(is_running):
        for i in team.share(lang.scalar("n", I32)):
            lang.buffer("cells", I32)[i] = lang.buffer("copies", I32)[i] + i
        with lang.when(team.is_leader):
            pending.atomic_add(0, -1)
