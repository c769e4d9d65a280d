"""Look for cliffs between the benchmark's cases: `python -m benchmarks.sweep fit --device cuda`.

Each shape is timed with the plan that manyfit chooses and with the others that could run it. With `--device auto`, host
arrays are timed with `device=None` and on each device. A ratio above two is a cliff.

Each family's module defines `points(device)`, which yields Points and is cheap: only `prepare` makes data.
"""

import argparse
import contextlib
import fnmatch
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import manyfit as mf

from ..harness import timed
from ..table import duration

CLIFF = 2
_TRIES = 3  # at a cliff, since a short call's time on a shared host may double for a while


@dataclass
class Point:
    """`prepare(device, on_host)` makes the data and returns `call()` and `wait(result)`; `device` may be None.

    Each of `plans` makes a context in which calls take that plan. One that cannot run the shape raises DeviceError.
    """

    name: str
    prepare: Callable
    plans: dict[str, Callable] = field(default_factory=dict)


def _rivals(point, device):
    """A label, a context and the prepared call for each way to run the point, manyfit's own choice first."""
    if device == "auto":
        for each in [None, *(found.name for found in mf.devices() if not found.name.startswith("opencl"))]:
            yield each or "chosen", contextlib.nullcontext, point.prepare(each, True)
    else:
        prepared = point.prepare(device, device == "cpu")
        for label, forced in {"chosen": contextlib.nullcontext, **point.plans}.items():
            yield label, forced, prepared


def _measure(point, device, measure):
    seconds = {}
    for label, forced, (call, wait) in _rivals(point, device):
        try:
            with forced():
                seconds[label] = measure(call, wait)
        except mf.DeviceError:
            if label == "chosen":
                raise
    return seconds


def _compile_in_parallel(workers):
    """Compiling takes longer than timing, so other processes fill the kernel cache first."""
    command = [sys.executable, "-m", "benchmarks.sweep", *sys.argv[1:], "--workers", str(workers), "--share"]
    environment = os.environ | {"MANYFIT_THREADS": "1"}
    for child in [subprocess.Popen([*command, str(number)], env=environment) for number in range(workers)]:
        child.wait()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__.partition("\n")[0])
    parser.add_argument("family", choices=["fit", "reduce", "nets", "rbm"])
    parser.add_argument("points", nargs="*", help="patterns of names; default: all")
    parser.add_argument("--device", default="cpu", help='a device, or "auto"')
    parser.add_argument("--workers", type=int, default=0, help="processes that compile beforehand")
    parser.add_argument("--seconds", type=float, default=0.03, help="to spend on each timing")
    parser.add_argument("--share", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    made = importlib.import_module(f".{options.family}", __package__).points(options.device)
    points = [each for each in made if any(fnmatch.fnmatch(each.name, name) for name in options.points or ["*"])]
    if options.share is not None:
        for point in points[options.share :: options.workers]:
            _measure(point, options.device, lambda call, wait: wait(call()))
        return 0
    _compile_in_parallel(options.workers)

    cliffs = 0
    for point in points:
        seconds = {}
        for _ in range(_TRIES):
            again = _measure(point, options.device, lambda call, wait: timed(call, wait, seconds=options.seconds))
            seconds = {label: min(each, seconds.get(label, each)) for label, each in again.items()}
            if (ratio := seconds["chosen"] / min(seconds.values())) <= CLIFF:
                break
        cliffs += ratio > CLIFF
        times = ", ".join(f"{label} {duration(each)}" for label, each in seconds.items())
        print(f"{'CLIFF' if ratio > CLIFF else '':5} {ratio:5.2f}× {point.name}: {times}", flush=True)
    print(f"{cliffs} of {len(points)} shapes are more than {CLIFF} times as slow as their best.")
    return int(cliffs > 0)
