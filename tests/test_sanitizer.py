"""Every fitting plan under compute-sanitizer, where there is a CUDA GPU."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import manyfit as mf

PROGRAM = """
import sys
sys.path[:0] = {folders!r}
import test_fit_options, test_fit_plans
test_fit_plans.tiny_fits("cuda", {plan!r})
if {plan!r} in ("four", "device", "matrix"):
    test_fit_options.tiny_fits("cuda", {plan!r})
"""
PLANS = ["lane", "lane-transposed", "lane-streaming", "four", "half", "group", "device", "matrix", "matrix-device"]


@pytest.mark.slow
@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_is_clean(tool, plan):
    if not shutil.which("compute-sanitizer") or "cuda" not in [device.name for device in mf.devices()]:
        pytest.skip("needs compute-sanitizer and a CUDA GPU")
    program = PROGRAM.format(folders=[str(Path(__file__).parent / each) for each in ("", "fit")], plan=plan)
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 errors" in done.stdout.replace("(", " ")
