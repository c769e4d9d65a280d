"""What a fit costs beside its speed: the wait for the first result, memory, and growth with the batch."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import manyfit as mf
from manyfit._cli import app

from .fit_peers import spot
from .fits import LOOSE, decay, make_spots
from .harness import Row, case, in_turn

_FIRST_FIT = """
import numpy as np, manyfit as mf
def spot(xy, amplitude, x0, y0, width, offset):
    return amplitude * np.exp(-((xy[0] - x0) ** 2 + (xy[1] - y0) ** 2) / (2 * width**2)) + offset
xy = tuple(np.indices((7, 7), "f4").reshape(2, -1))
y = spot(xy, 500, 3, 3, 1.4, 10) + np.sin(np.arange(49_000, dtype="f4")).reshape(1000, 49)
assert mf.curve_fit(spot, xy, y, (400, 2.8, 3.3, 1.2, 8)).success.all()
print(flush=True)
"""


def _until_first_result(cache):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", _FIRST_FIT], env=environment | {"MANYFIT_CACHE": cache}, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline()
        return time.perf_counter() - start


@case("first-result")
def first_result(device):
    if device != "cpu":
        return
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([_until_first_result(cache) for _ in range(2)])
    cold, warm = map(statistics.median, zip(*runs, strict=True))
    yield Row("first-result", "process start to 1,000 spots of a new model", cold, floor="1 s", met=cold <= 1)
    yield Row("first-result-cached", "the same, kernel on disk", warm, floor="0.5 s", met=warm <= 0.5)


def _resident(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))


def _peak_beyond_result(call):
    """Bytes. On Linux this is the resident set, which counts pinned buffers and stacks too; elsewhere, NumPy's."""
    if sys.platform == "linux":
        with open("/proc/self/clear_refs", "w") as reset:
            reset.write("5")
        before = _resident("VmRSS")
        result = call()
        peak = _resident("VmHWM") - before
    else:
        tracemalloc.start()
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak - sum(array.nbytes for array in vars(result).values() if hasattr(array, "nbytes"))


@case("memory")
def memory(device):
    xy, y, start = make_spots(10_000_000, 7)

    def call(count):
        return mf.curve_fit(spot, xy, y[:count], start[:count], device=device, **LOOSE)

    call(100_000)
    extra = max(0, _peak_beyond_result(lambda: call(len(y)))) / 1e6
    tenths, large = in_turn(lambda: [call(len(y) // 10).device for _ in range(10)], lambda: call(len(y)))
    small = tenths / 10
    work = f"10,000,000 NumPy spots: {extra:.0f} MB beyond data and results, {large / small:.1f}× the time of a tenth"
    return Row("memory", work, large, floor="256 MB, 12×", met=extra <= 256 and large <= 12 * small)


def _growth(name, work, small, large):
    """The shortest of several runs of each, taken in turns, since a busy moment would distort the ratio."""
    turns = [(small, 10), (large, 1)]  # equally long, so that a pause is as likely in either
    runs = [[timeit.timeit(call, gc.enable, number=n) / n for call, n in turns] for _ in range(4)]
    tenth, whole = map(min, zip(*runs, strict=True))
    return Row(name, f"{work}: {whole / tenth:.1f}× the time of a tenth", whole, floor="12×", met=whole <= 12 * tenth)


@case("growth-groups")
def growth_groups(device):
    def checked(count):
        rng = np.random.default_rng(0)
        labels, steps = np.divmod(rng.permutation(10 * count), 10)
        rates, t = rng.uniform(0.8, 1.2, count), (0.4 * steps).astype(np.float32)
        y = decay(t, 3, rates[labels], 0.5).astype(np.float32) + 0.001 * rng.standard_normal(len(t), np.float32)

        def call():
            return mf.curve_fit(decay, t, y, (2.5, 1, 0.4), groups=labels, device=device)

        np.testing.assert_allclose(call().params[:, 1], rates, atol=0.01)
        return call

    work = "1,000,000 decays of 10 NumPy points, shuffled, with integer labels"
    return _growth("growth-groups", work, checked(100_000), checked(1_000_000))


@case("growth-columns")
def growth_columns(device):
    def checked(count, folder):
        table, output = Path(folder, f"{count}.csv"), Path(folder, "fits.csv")
        x, slopes = np.arange(10), np.random.default_rng(0).uniform(1, 2, count)
        header = ",".join(["x", *(f"well{k}" for k in range(count))])
        np.savetxt(table, np.column_stack([x, np.outer(x, slopes) + 1]), "%.5f", ",", header=header, comments="")

        def call():
            words = ["fit", table, "--model", "a*x + b", "--each", "column", "--device", device, "-o", output]
            app(list(map(str, words)), standalone_mode=False)

        call()
        np.testing.assert_allclose(np.genfromtxt(output, delimiter=",", names=True)["a"], slopes, atol=1e-4)
        return call

    with tempfile.TemporaryDirectory() as folder:
        work = "`manyfit fit --each column`, CSV to CSV, on 10,000 columns of 10 rows"
        return _growth("growth-columns", work, checked(1000, folder), checked(10_000, folder))
