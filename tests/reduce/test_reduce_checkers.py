"""The GPU plans have no race, and compile for NVIDIA's GPUs."""

import numpy as np
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from reduce_reference import check, forced, random_values

import manyfit as mf
from manyfit._reduce.arguments.prepare import job_for
from manyfit._reduce.kernels.sources import Elements
from manyfit._reduce.run.passes import schedule

# Between them, every kernel with whole and ragged vectors, teams of every kind, tiles, parts and a leftover axis.
LAYOUTS = [
    ("var", (1501, 3), 0, "f4"),
    ("argmax", (75, 20), 0, "f4"),
    ("sum", (20, 200), 0, "f8"),
    ("nanmean", (3, 3001), 1, "f4"),
    ("argmin", (21, 36), 1, "i2"),
    ("max", (301, 3), 1, "f2"),
    ("sum", (20, 3, 30), (0, 2), "u1"),
    ("var", (70, 100), 1, "u1"),
]


def reduce_every_layout(device):
    with forced({"lanes": 32, "least_bytes": 1024, "groups_across": 16}):
        for operation, shape, axis, dtype in LAYOUTS:
            check(operation, random_values(np.random.default_rng(0), shape, dtype), axis, device)
    with forced(upload_bytes=256, slots=2):
        assert mf.summarize(np.ones((64, 4), np.float32), 0, device=device).count.tolist() == [64] * 4


def test_oclgrind_finds_no_race_and_no_stray_access():
    assert oclgrind_report(reduce_every_layout) == ""


def reduce_at_full_width(device):
    """With the real tuning too, whose teams span several warps."""
    reduce_every_layout(device)
    for operation, shape, axis, dtype in LAYOUTS:
        longer = tuple(n * 9 if n == max(shape) else n for n in shape)
        check(operation, random_values(np.random.default_rng(0), longer, dtype), axis, device)


@pytest.mark.slow
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool):
    assert sanitizer_report(tool, reduce_at_full_width) == ""


@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_every_kernel_compiles_with_nvrtc(arch):
    kernels = set()
    for shape, axis in [((10**6, 3), 0), ((10**6, 3), 1)]:
        job = job_for("summarize", Elements((np.dtype("f4"),)), shape, ((axis,), False, None, 0), False)
        axes = job.axes(shape, [(3, 1)], job.out_strides)
        for step in schedule(job.statistic, job.source, axes, (0,), h100(), True).steps:
            assert nvrtc_compiles(step.key, arch=arch)
            kernels.add(step.key[0].__name__)
    assert kernels == {"across", "along", "short"}
