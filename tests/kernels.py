"""Running a bare kernel on NumPy arrays."""

import numpy as np

from manyfit._backends import find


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
