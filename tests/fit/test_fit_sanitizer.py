"""Every fitting plan under compute-sanitizer, where there is a CUDA GPU."""

import pytest
import test_fit_options
import test_fit_plans
from checkers import SANITIZERS, sanitizer_report


def tiny_fits(device, plan):
    test_fit_plans.tiny_fits(device, plan)
    if plan in ("four", "device", "matrix"):
        test_fit_options.tiny_fits(device, plan)


@pytest.mark.slow
@pytest.mark.parametrize("plan", test_fit_plans.PLANS)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool, plan):
    assert sanitizer_report(tool, tiny_fits, plan) == ""
