"""Every plan takes priors, ties and shared parameters, and the GPU's kernels compile and have no race."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from checkers import h100, nvrtc_compiles, oclgrind_report
from fit_plans import PLANS, forced
from knowledge_cases import KNOWN, P0, T, blurred, curves, decay, tiny_calls

import manyfit as mf
from manyfit._backends import cpu_device
from manyfit._fit.kernels.spec import KernelSpec
from manyfit._planning import override

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", PLANS)
def test_every_plan_gives_the_same(device, name):
    expected = mf.curve_fit(decay, T, curves(), P0, shared="k", device="cpu", **KNOWN)
    with forced(name):
        fit = mf.curve_fit(decay, T, curves(), P0, shared="k", device=device, **KNOWN)
    for array in ("params", "covariance", "chi2", "prior_chi2"):
        np.testing.assert_allclose(getattr(fit, array), getattr(expected, array), 1e-5)


def test_oclgrind_finds_no_race():
    assert oclgrind_report(tiny_calls) == ""


@pytest.mark.parametrize(("model", "name"), [(decay, "lane"), (decay, "group"), (blurred, "lane")])
def test_nvrtc_compiles_the_kernels(model, name):
    h100()
    keys, queue = set(), type(cpu_device()._queue())
    launch = queue.launch

    def record(self, key, *args, **options):
        keys.add(key)
        launch(self, key, *args, **options)

    with mock.patch.object(queue, "launch", record), override({}):  # which forgets the replays
        tiny_calls("cpu", model)
    assert {"step_shared", "fill_ties", "advance_chains", "summarise_chains"} < {key[0].__name__ for key in keys}
    for body, _, first, *rest in keys:
        spec = first._replace(plan=replace(PLANS[name](64), defers=False)) if isinstance(first, KernelSpec) else first
        assert nvrtc_compiles((body, 64, spec, *rest))
