"""The GPU plans have no race, and compile for NVIDIA's GPUs."""

from types import SimpleNamespace

import numpy as np
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from reduce_reference import SMALL_WALKS, check, forced, forced_walks, random_values

import manyfit as mf
from manyfit._backends import find
from manyfit._reduce.arguments.prepare import job_for
from manyfit._reduce.kernels.sources import Elements
from manyfit._reduce.run import whole_slices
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


def select_and_group(device, tuning=SMALL_WALKS):
    """Each kernel of quantiles, along and across slices, and the segments."""
    rng, longer = np.random.default_rng(0), 1 if tuning else 40
    with forced_walks(**tuning | {"digit_bits": 8} if tuning else {}):
        for shape, axis in [
            ((7, 19), 0),
            ((5, 41 * longer), 1),
            ((41 * longer, 5), 0),
            ((2, 601 * longer), 1),
            ((301 * longer, 5), 0),
        ]:
            a = random_values(rng, shape, "f4")
            np.testing.assert_array_equal(
                mf.quantile(a, [0.1, 0.5], axis, device=device), np.quantile(a, [0.1, 0.5], axis)
            )
        groups = rng.choice(3, len(a), p=[0.02, 0.1, 0.88])
        for op in "median", "var":
            expected = [getattr(np, op)(a[groups == label].astype(float), 0) for label in range(3)]
            np.testing.assert_allclose(mf.reduce_by(a, groups, op=op, device=device).values, expected, 1e-5)


@pytest.mark.slow
def test_oclgrind_finds_no_race_in_quantiles_and_groups():
    assert oclgrind_report(select_and_group) == ""


@pytest.mark.slow
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean_of_quantiles_and_groups(tool):
    assert sanitizer_report(tool, select_and_group, {}) == ""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_quantiles_and_groups_compile_with_nvrtc(monkeypatch):
    """The launches are planned for an H100, and noted instead of run."""
    keys, queue, on_device = set(), find("cpu")._queue(), whole_slices.on_device
    planner = SimpleNamespace(target=h100(), launch=lambda key, *_, **__: keys.add(key))
    vars(planner).update(allocate=queue.allocate, place=queue.place, finish=queue.finish)
    monkeypatch.setattr(whole_slices, "on_device", lambda job, groups, _, *rest: on_device(job, groups, planner, *rest))
    a, groups = np.zeros((20_000, 3)), np.arange(20_000).clip(max=1)
    for rows in 9, 200, 20_000:
        mf.quantile(a[:rows], 0.3, 0, where=a[:rows] == 0, device="cpu")
    mf.reduce_by(a, groups, op="median", device="cpu")
    mf.reduce_by(a, groups[::-1], op="var", weights=groups, device="cpu")
    assert {key[0].__name__ for key in keys} == {"network", "bisection", "count_digits", "choose_digit", "segments"}
    assert all(map(nvrtc_compiles, keys))
