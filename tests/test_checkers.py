"""The checks that stand in for a GPU can fail."""

import numpy as np
import pytest
from checkers import nvrtc_compiles, oclgrind_report
from kernels import collectives, count_phase, run, spread_phase

from manyfit._lang import team


def sum_over_a_team(device, with_barriers):
    if not with_barriers:
        team.barrier = lambda: None
    run(device, collectives, 16, a=np.ones(64), out=np.zeros(64 * 5))


def test_oclgrind_passes_a_team_sum():
    assert oclgrind_report(sum_over_a_team, True) == ""


def test_oclgrind_catches_a_removed_barrier():
    assert "data race" in oclgrind_report(sum_over_a_team, False)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_nvrtc_compiles_kernels_and_whole_device_loops(arch):
    assert nvrtc_compiles((collectives, 64, 16), arch=arch)
    assert nvrtc_compiles((spread_phase, 64), (count_phase, 64), arch=arch)
