"""The GPU's plans without a GPU: right and free of races on a simulator, and accepted by NVRTC."""

import numpy as np
import pytest
from checkers import h100, nvrtc_compiles, oclgrind_report
from nets_plans import PASSES, TRAININGS, force

import manyfit as mf
from manyfit._lang import F32
from manyfit._nets import epochs, passes, plan
from manyfit._nets.architecture import Activation, Architecture
from manyfit._nets.operands import Source, Sources
from manyfit._nets.optimisers import Rule


def compare_with_the_cpu(simulator, names):
    rng = np.random.default_rng(0)
    x, y = rng.random((3, 11, 4)), rng.random((3, 11, 2))

    def results(device, name):
        nets = mf.Population([4, [5, 2, 3], 3, 2], init_scale=1, dtype="float64", device=device)
        found = []
        if name in PASSES:
            found += [nets.forward(x), nets.loss(x, y), nets.gradients(x, y)]
        if name in TRAININGS:
            batch_size = 1 if name == "units" else 9
            history = nets.fit(x, y, epochs=2, batch_size=batch_size, learning_rate=0.1, validation=(x, 1 - y))
            found += [nets.parameters, history.train_loss, history.validation_loss]
        return np.concatenate([array.ravel() for array in found])

    for name in names:
        with pytest.MonkeyPatch.context() as monkeypatch:
            force(monkeypatch, name)
            np.testing.assert_allclose(results(simulator, name), results("cpu", name), rtol=1e-10, equal_nan=False)


@pytest.mark.parametrize(
    "names",
    [
        ["units", "rows", "tiles"],
        pytest.param(["matrices off chip", "all off chip", "staged", "pass by pass"], marks=pytest.mark.slow),
    ],
)
def test_no_plan_has_a_race(names):
    assert oclgrind_report(compare_with_the_cpu, names) == ""


@pytest.mark.parametrize("arch", ["sm_75", pytest.param("sm_90", marks=pytest.mark.slow), "sm_120"])
def test_nvrtc_compiles_every_kind_of_plan(arch):
    net = Architecture((4, 8, 3), Activation("tanh"), Activation("softmax"), False, False, F32, 4)
    sources, kinds = Sources(Source(F32, 4), Source(F32, 0)), set()
    for rows, kernel in [(1, passes.units_pass), (500, passes.rows_pass)]:
        chosen = plan.plan_pass(net, "loss", 1000, rows, h100())
        assert nvrtc_compiles((kernel, chosen.lanes, passes.Pass(net, "loss", "squared", sources), chosen), arch=arch)
        kinds.add(chosen.kind)
    for batch, kernel in [(1, epochs.train_online), (32, epochs.train_tiles)]:
        chosen = plan.plan_training(net, 2, 1000, batch, 10, h100())
        spec = epochs.Training(net, Rule("adam", True), "cross_entropy", sources, sources)
        assert nvrtc_compiles((kernel, chosen.lanes, spec, chosen), arch=arch)
        kinds.add(chosen.kind)
    assert kinds == {"units", "rows", "tiles"}
