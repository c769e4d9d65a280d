"""The GPU plans have no race under Oclgrind, fit an H100, and compile for NVIDIA's generations."""

from dataclasses import replace

import numpy as np
import pytest
from checkers import h100, nvrtc_compiles, oclgrind_report
from rbm_plans import forced

import manyfit as mf
from manyfit import _lang as lang
from manyfit._rbm.chains import Gibbs
from manyfit._rbm.divergence import Divergence
from manyfit._rbm.layout import Shape
from manyfit._rbm.plans import Task, plan_for
from manyfit._rbm.program import persistent_kernel


def everything(device, plan, visible, hidden):
    data = np.random.default_rng(0).random((5, visible))
    rbm = mf.RBM(visible, hidden, size=2, device=device)
    with forced(plan):
        rbm.fit(data.round(), epochs=1, batch_size=3, k=2, persistent=True, momentum=0.5, centered=plan != "lane")
        rbm.reconstruct(data)
        rbm.free_energy(data)
        rbm.log_partition("ais", steps=2, chains=3)
    rbm.log_partition()


@pytest.mark.parametrize(
    "case",
    [
        ("group", 9, 3),
        *(pytest.param(case, marks=pytest.mark.slow) for case in [("lane", 6, 3), ("cramped", 40, 9), ("crew", 33, 9)]),
    ],
)
def test_no_race_and_no_stray_access(case):
    assert oclgrind_report(everything, *case) == ""


@pytest.mark.parametrize(
    ("arch", "program", "task", "shape"),
    [
        ("sm_75", Divergence(True, False, False, False, True), Task.TRAINING, Shape(6, 3, lang.F32, 1)),
        ("sm_90", Divergence(True, False, False, True, True), Task.TRAINING, Shape(784, 500, lang.F32, 100)),
        ("sm_120", Gibbs(anneals=True), Task.SAMPLING, Shape(784, 500, lang.F64, 100)),
    ],
)
def test_persistent_kernels_compile(arch, program, task, shape):
    assert nvrtc_compiles(persistent_kernel(program, shape, plan_for(shape, task, 1, h100())), arch=arch)


@pytest.mark.parametrize("on_chip_bytes", [16 * 1024, 64 * 1024, 227 * 1024])
@pytest.mark.parametrize("jobs", [1, 5, 4096])
@pytest.mark.parametrize(
    "shape",
    [
        Shape(784, 500, lang.F32, 100),
        Shape(10_000, 2000, lang.F64, 5000),
        Shape(3, 900, lang.F32, 1),
        Shape(1, 1, lang.F64, 10**6),
    ],
)
def test_a_plan_fits_its_device(shape, jobs, on_chip_bytes):
    target = replace(h100(), on_chip_bytes=on_chip_bytes)
    plan = plan_for(shape, Task.CENTRED, jobs, target)
    body, lanes, *rest = persistent_kernel(Divergence(False, True, True, True, True), shape, plan)
    kernel = lang.trace(body, target, lanes, *rest)
    assert kernel.on_chip_offsets()[1] <= on_chip_bytes
    assert plan.groups(jobs) <= target.units or not kernel.has_launch_barrier


def test_a_barrier_between_groups_is_refused_where_there_is_none():
    with pytest.raises(lang.KernelError, match="no barrier between groups"):
        lang.trace(
            lambda: lang.launch_barrier(lang.buffer("n", lang.U32)), replace(h100(), has_launch_barrier=False), 32
        )
