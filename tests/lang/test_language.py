"""The kernel language means the same on every back end."""

import numpy as np
import pytest
from kernels import collectives, count_phase, lanes_on, run, spread_phase, thread

from manyfit import _lang as lang
from manyfit._backends import cpu_device, find
from manyfit._lang import F32, F64, I32, I64, U32, U64


def collatz():
    i = thread()
    with lang.when(i < lang.scalar("n", I32)):
        number, steps = lang.Var((i + 1).to(I64)), lang.Var(0, I32)
        with lang.loop() as go_on_if:
            go_on_if(number.value != 1)
            is_odd = number.value % 2 == 1
            with lang.when(is_odd):
                number.value = number.value * 3 + 1
            with lang.when(~is_odd):
                number.value = number.value // 2
            steps.value += 1
        lang.buffer("out", I32)[i] = steps.value


def test_lanes_leave_loops_and_branches_on_their_own(device):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    out = np.full(128, -1, np.int32)
    run(device, collatz, groups=128 // lanes_on(device), n=101, out=out)
    assert out.tolist() == [steps(n + 1) for n in range(101)] + [-1] * 27


@pytest.mark.parametrize("teams", [1, 4, 16])
def test_every_lane_of_a_team_gets_its_collectives(device, teams):
    lanes = lanes_on(device)
    size = lanes // teams
    a, out = np.random.default_rng(1).normal(size=(2 * teams, size)), np.full((2 * teams, size, 5), np.nan)
    run(device, collectives, size, groups=2, a=a, out=out)
    expected = np.stack([a.sum(1), (a > 0).sum(1), a.max(1), a[:, -1], (a > 1).any(1)], axis=-1)
    np.testing.assert_allclose(out[:, 0], expected, rtol=1e-13, atol=1e-14)
    assert (out == out[:, :1]).all()


def integers(type):
    i = thread()
    a, b, out = lang.buffer("a", type)[i], lang.buffer("b", type)[i], lang.buffer("out", type)
    for k, result in enumerate([lang.multiply_high(a, b), lang.popcount(a), a * b, (a >> 7) ^ ~b, a // b]):
        out[i * 5 + k] = result
    lang.buffer("histogram", I32).atomic_add((a & 3).to(I32), 1)


@pytest.mark.parametrize("type", [U32, U64])
def test_integer_operations_and_atomics(device, type):
    bits = 8 * type.itemsize
    a, b = np.random.default_rng(2).integers(1, 2**bits, (2, 64), type)
    out, histogram = np.zeros((64, 5), type), np.zeros(4, np.int32)
    run(device, integers, type, groups=64 // lanes_on(device), a=a, b=b, out=out, histogram=histogram)
    high = [int(p) * int(q) >> bits for p, q in zip(a, b, strict=True)]
    assert out.T.tolist() == [high, *(e.tolist() for e in (np.bitwise_count(a), a * b, (a >> 7) ^ ~b, a // b))]
    assert histogram.tolist() == np.bincount((a & 3).astype(int), minlength=4).tolist()


def through_every_memory():
    team = lang.Team()
    own, shared = lang.private(F32, 4), lang.on_chip(F32, None)
    for k, value in enumerate(lang.buffer("a", F32).wide(team.lane * 4, 4)):
        own[k] = value
    shared[team.lane] = own[team.lane & 3]
    team.barrier()
    lang.buffer("out", F32)[team.lane] = shared.get(team.size - 1 - team.lane, team.lane > 2, -1)


def test_wide_private_and_on_chip_memory(device):
    lanes = lanes_on(device)
    a, out = np.arange(4 * lanes, dtype=np.float32).reshape(-1, 4), np.zeros(lanes, np.float32)
    run(device, through_every_memory, on_chip=4 * lanes, a=a, out=out)
    assert out.tolist() == [-1] * 3 + a[np.arange(lanes), np.arange(lanes) % 4][::-1][3:].tolist()


def test_each_phase_of_a_whole_device_loop_sees_the_last(device):
    lanes, groups = lanes_on(device), 5
    cells = np.arange(lanes * groups, dtype=np.int32)
    with find(device)._queue() as queue:
        args = {name: queue.place(cells.copy()) for name in ("cells", "copies")}
        args |= {"n": cells.size, "pending": queue.place(np.array([7], np.int32))}
        phases = [((spread_phase, lanes), groups), ((count_phase, lanes), 1)]
        queue.iterate(phases, args, args["pending"], limit=100, work=1)
        queue.read(out := np.empty_like(cells), args["cells"])
    for _ in range(7):
        cells = cells[::-1] + np.arange(cells.size)
    assert out.tolist() == cells.tolist()


def barrier_in_a_varying_branch():
    with lang.when(lang.lane() < 3):
        lang.barrier()


def sum_in_a_varying_loop():
    team = lang.Team()
    for i in team.share(100):
        lang.buffer("out", I32)[i] = team.sum([i])[0]


def name_carried_out_of_a_loop():
    total = lang.lane()
    for i in lang.count(0, 10):
        total = total + i
    lang.buffer("out", I32)[0] = total


def python_if():
    if lang.lane() < 3:
        lang.barrier()


def mixed_floats():
    lang.scalar("a", F32) + lang.scalar("b", F64)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (barrier_in_a_varying_branch, "may differ between the lanes"),
        (sum_in_a_varying_loop, "may differ between the lanes"),
        (name_carried_out_of_a_loop, "carry it in a Var"),
        (python_if, "no truth"),
        (mixed_floats, "convert with"),
    ],
)
def test_a_kernel_that_breaks_a_rule_is_refused(body, message):
    with pytest.raises(lang.KernelError, match=message):
        lang.build(body, cpu_device()._target, 8)
