"""Checks of GPU plans: Oclgrind and compiling with NVRTC, which need no GPU, and compute-sanitizer, which does."""

import functools
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import manyfit as mf
from manyfit import _lang as lang
from manyfit._backends import DeviceError

SANITIZERS = ["memcheck", "racecheck"]


def python_calling(function, *args):
    """The command that calls a top-level function of a test module with literal arguments, in a fresh process."""
    file = Path(inspect.getfile(function))
    program = (
        f"import sys; sys.path[:0] = {[str(file.parent), str(Path(__file__).parent)]!r}; "
        f"import {file.stem}; {file.stem}.{function.__name__}(*{args!r})"
    )
    return [sys.executable, "-c", program]


def oclgrind_report(function, *args):
    """Call `function(device_name, *args)` on the simulator in a fresh process, and return all that it complained of.

    `function` stands at the top level of a test module, and `args` are literals. Keep the data tiny. Oclgrind exits
    with 0 even after a race or a stray access, so it is its log that counts.
    """
    simulator = next((device.name for device in mf.devices() if "Oclgrind" in device.description), None)
    if simulator is None:
        pytest.skip("Oclgrind is not installed")
    settings = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "5", "OCLGRIND_NUM_THREADS": "1"}
    settings["OCLGRIND_LOCAL_MEM_SIZE"] = str(48 * 1024)
    command = python_calling(function, simulator, *args)
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr.strip()


def sanitizer_report(tool, function, *args):
    """Call `function("cuda", *args)` under compute-sanitizer, and return all that it complained of.

    `tool` is one of SANITIZERS; the rest is as for `oclgrind_report`. Skips the test without the program or a GPU.
    """
    if not shutil.which("compute-sanitizer") or "cuda" not in [device.name for device in mf.devices()]:
        pytest.skip("needs compute-sanitizer and a CUDA GPU")
    done = subprocess.run(
        ["compute-sanitizer", "--tool", tool, "--print-limit", "5", *python_calling(function, "cuda", *args)],
        env=os.environ | {"MANYFIT_TEST_DEVICES": "cuda"},
        capture_output=True,
        text=True,
    )
    # Its summary is missing if the program never reached the GPU, and that must not pass for clean.
    log = done.stdout + done.stderr
    if not re.search(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards", log):
        return log or "compute-sanitizer said nothing"
    assert done.returncode == 0, log
    return ""


@functools.cache
def h100():
    """The limits for which to plan and trace; skips the test without NVRTC."""
    from manyfit._backends.cuda import compiler

    try:
        compiler.version()
    except DeviceError:
        pytest.skip("NVRTC is not installed")
    return compiler.target_for(units=132, on_chip_bytes=227 * 1024)


def nvrtc_compiles(*specs, arch="sm_90"):
    """Whether one (body, lanes, *arguments), or several as the phases of a whole-device loop, gives machine code."""
    kernels = [lang.build(body, h100(), lanes, *rest) for body, lanes, *rest in specs]
    from manyfit._backends.cuda.compiler import compile_cubin

    return compile_cubin(kernels, arch).startswith(b"\x7fELF")
