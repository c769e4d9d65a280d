"""The GPU plans are clean under Oclgrind and compute-sanitizer, fit an H100, and compile for NVIDIA's generations."""

from dataclasses import replace

import numpy as np
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from rbm_plans import forced

import manyfit as mf
from manyfit import _lang as lang
from manyfit._rbm.kernels.chains import Gibbs
from manyfit._rbm.kernels.divergence import Divergence
from manyfit._rbm.kernels.program import persistent_kernel
from manyfit._rbm.maths.layout import Sizes
from manyfit._rbm.plan import Task, plan_for

SIZES = {
    "group": (9, 3), "lane": (6, 3), "ahead": (6, 3), "cramped": (40, 9), "groups": (33, 9), "tensor": (40, 9),
    "tensor-groups": (33, 9),
}  # fmt: skip


def everything(device, plan):
    visible, hidden = SIZES[plan]
    batch = 9 if plan.startswith("tensor") else 3
    data, rbm = np.random.default_rng(0).random((batch + 2, visible)), mf.RBM(visible, hidden, size=2, device=device)
    with forced(plan):
        centered = plan not in ("lane", "ahead")
        rbm.fit(data.round(), epochs=1, batch_size=batch, k=2, persistent=True, momentum=0.5, centered=centered)
        rbm.reconstruct(data)
        rbm.free_energy(data)
        rbm.log_partition("ais", steps=2, chains=3)
        if plan != "group":
            rbm.fit(data, epochs=1, batch_size=batch)
    rbm.log_partition()


@pytest.mark.parametrize("plan", [pytest.param(plan, marks=[pytest.mark.slow] * (plan != "group")) for plan in SIZES])
def test_no_race_and_no_stray_access(plan):
    assert oclgrind_report(everything, plan) == ""


@pytest.mark.slow
@pytest.mark.parametrize("plan", SIZES)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool, plan):
    assert sanitizer_report(tool, everything, plan) == ""


@pytest.mark.parametrize(
    ("arch", "program", "task", "sizes"),
    [
        ("sm_75", Divergence(True, False, False, False, True), Task.TRAINING, Sizes(6, 3, lang.F32, 1)),
        ("sm_90", Divergence(True, False, False, True, True), Task.TRAINING, Sizes(784, 500, lang.F32, 100)),
        pytest.param("sm_80", Gibbs(), Task.SAMPLING, Sizes(784, 500, lang.F32, 100), marks=pytest.mark.slow),
        ("sm_90", Gibbs(anneals=True, has_base=True), Task.SAMPLING, Sizes(200, 64, lang.F32, 32)),
        ("sm_120", Gibbs(anneals=True), Task.SAMPLING, Sizes(784, 500, lang.F64, 100)),
    ],
)
def test_persistent_kernels_compile(arch, program, task, sizes):
    plan = plan_for(sizes, task, 1, h100())
    assert nvrtc_compiles((persistent_kernel, plan.lanes, program, sizes, plan), arch=arch)


@pytest.mark.parametrize("on_chip_bytes", [16 * 1024, 64 * 1024, 227 * 1024])
@pytest.mark.parametrize("jobs", [1, 5, 4096])
@pytest.mark.parametrize(
    "sizes",
    [
        Sizes(784, 500, lang.F32, 100),
        Sizes(10_000, 2000, lang.F64, 5000),
        Sizes(3, 900, lang.F32, 1),
        Sizes(1, 1, lang.F64, 10**6),
    ],
)
def test_a_plan_fits_its_device(sizes, jobs, on_chip_bytes):
    target = replace(h100(), on_chip_bytes=on_chip_bytes)
    plan = plan_for(sizes, Task.CENTRED, jobs, target)
    kernel = lang.build(persistent_kernel, target, plan.lanes, Divergence(False, True, True, True, True), sizes, plan)
    assert kernel.on_chip_offsets()[1] <= on_chip_bytes
    assert plan.groups(jobs) <= target.units or not kernel.has_launch_barrier


def test_a_barrier_between_groups_is_refused_where_there_is_none():
    with pytest.raises(lang.KernelError, match="no barrier between groups"):
        lang.build(
            lambda: lang.launch_barrier(lang.buffer("n", lang.U32)), replace(h100(), has_launch_barrier=False), 32
        )


@pytest.mark.parametrize(("batch", "jobs", "has_a_group"), [(1, 1, False), (9, 1, True), (9, 20_000, False)])
def test_a_small_machine_keeps_to_a_lane_unless_that_would_wait_for_its_draws(batch, jobs, has_a_group):
    assert bool(plan_for(Sizes(6, 3, lang.F32, batch), Task.TRAINING, jobs, h100()).groups_per_job) == has_a_group
