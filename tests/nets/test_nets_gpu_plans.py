"""The GPU's plans are free of races and stray accesses, on a simulator and on a GPU, and NVRTC accepts them."""

import numpy as np
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from nets_plans import ONLINE, PASSES, TRAININGS, forced

import manyfit as mf
from manyfit._lang import F32
from manyfit._nets.kernels import epochs, passes, trainers
from manyfit._nets.kernels.operands import Source, Sources
from manyfit._nets.maths.architecture import Activation, Architecture
from manyfit._nets.maths.optimisers import Rule
from manyfit._nets.plan import choice


def compare_with_the_cpu(device, names):
    rng = np.random.default_rng(0)
    x, y = rng.random((3, 19, 5)), rng.random((3, 19, 2))

    def results(device, name):
        dtype = "float32" if name == "warps" else "float64"
        nets = mf.Population([5, [5, 2, 3], 3, 2], init_scale=1, dtype=dtype, device=device)
        found = [nets.parameters]
        if name in (*PASSES, "warps"):
            found += [nets.forward(x), nets.loss(x, y, which=[2, 0, 2]), nets.gradients(x, y)]
        if name in (*TRAININGS, "warps"):
            batch_size = 1 if name in ONLINE else 17
            history = nets.fit(x, y, epochs=2, batch_size=batch_size, learning_rate=0.1, validation=(x, 1 - y))
            found += [nets.parameters, history.train_loss, history.validation_loss]
        return np.concatenate([array.ravel() for array in found])

    for name in names:
        with forced(name):
            found = results(device, name)
        tolerance = 1e-4 if name == "warps" else 1e-10
        np.testing.assert_allclose(found, results("cpu", name), rtol=tolerance, atol=tolerance / 100, equal_nan=False)


@pytest.mark.parametrize(("nets", "rows"), [(1, 1000), (1, 10**6), (200, 1000)])
def test_a_net_whose_gradients_fill_the_scratch_memory_still_fills_the_gpu(nets, rows):
    net, target = mf.Population([1000, 2000, 1000], 1, device="cpu")._members.architecture, h100()
    spread = choice.spread_pass(
        net, "gradients", choice.plan_pass(net, "gradients", nets, rows, target), nets, rows, target
    )
    assert spread.nets * spread.parts * spread.groups_per_job >= target.units


QUICK = ["units", "rows", "tiles"]
OTHERS = [name for name in dict.fromkeys([*PASSES, *TRAININGS, "warps"]) if name not in (*QUICK, "lanes")]


@pytest.mark.parametrize("names", [QUICK, pytest.param(OTHERS, marks=pytest.mark.slow)])
def test_no_plan_has_a_race(names):
    assert oclgrind_report(compare_with_the_cpu, names) == ""


@pytest.mark.slow
@pytest.mark.parametrize("names", [QUICK, OTHERS[:3], OTHERS[3:]])
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool, names):
    assert sanitizer_report(tool, compare_with_the_cpu, names) == ""


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", pytest.param("sm_120", marks=pytest.mark.slow)])
def test_nvrtc_compiles_every_kind_of_plan(arch):
    net = Architecture((4, 8, 3), Activation("tanh"), Activation("softmax"), False, False, F32, 4)
    sources, target = Sources(Source(F32, 4), Source(F32, 0)), h100()
    kinds = {"units", "rows", "tiles"} if arch != "sm_90" else {"warps"}
    task = passes.Pass(net, "loss", "squared", sources)
    training = epochs.Training(net, Rule("adam", True), "cross_entropy", sources, sources)
    for kind in kinds:
        chosen = choice.pass_plans(net, "loss", 1000, 100, target)[kind]
        assert nvrtc_compiles((passes.KERNELS[kind], chosen.lanes, task, chosen), arch=arch)
        if chosen := choice.training_plans(net, 2, 1000, 1 if kind == "units" else 32, target).get(kind):
            assert nvrtc_compiles((trainers.KERNELS[kind], chosen.lanes, training, chosen), arch=arch)
