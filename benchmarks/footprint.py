"""What a fit costs beside its speed: the wait for the first result, memory, and growth with the batch."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import manyfit as mf

from .fit_peers import spot
from .fits import LOOSE, make_spots
from .harness import Row, case, timed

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
    small, large = (timed(lambda count=count: call(count), least=2) for count in (len(y) // 10, len(y)))
    work = f"10,000,000 NumPy spots: {extra:.0f} MB beyond data and results, {large / small:.1f}× the time of a tenth"
    return Row("memory", work, large, floor="256 MB, 12×", met=extra <= 256 and large <= 12 * small)
