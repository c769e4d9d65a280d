"""Rollouts equal a NumPy loop over `forward`, and a generation is bred on the device."""

import math
import pickle
import random

import numpy as np
import philox
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from devices import on_devices
from nets_plans import seconds_to_stop

import manyfit as mf
from manyfit._nets.arguments import arrays
from manyfit._nets.arguments.episodes import checked_rollout
from manyfit._nets.kernels.episodes import Episodes, play
from manyfit._nets.kernels.operands import Source
from manyfit._nets.plan import episodes as plans
from manyfit._planning import override

STARTS = np.random.default_rng(0).uniform(-1, 1, (5, 4))
MIXING = np.random.default_rng(1).normal(0, 0.5, (4, 4))


def cart_pole(state, action):
    _, speed, angle, spin = state
    push = (10 * action[0] + 0.05 * spin**2 * np.sin(angle)) / 1.1
    turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - 0.045 * np.cos(angle) ** 2)
    state = state + 0.02 * np.array([speed, push - 0.045 * turn * np.cos(angle), spin, turn])
    return state, np.cos(state[2]), abs(state[0]) > 1


def sensors(state):
    return [state[0], state[1], np.cos(state[2]), np.sin(state[2]), state[3]]


def by_loop(nets, step, starts, steps, observe=lambda state: state):
    starts = np.broadcast_to(starts, (len(nets), *starts.shape[-2:]))
    states = np.full((*starts.shape[:2], steps + 1, starts.shape[2]), np.nan)
    states[:, :, 0], returns, is_done = starts, np.zeros(starts.shape[:2]), np.zeros(starts.shape[:2], bool)
    for time in range(steps):
        actions = nets.forward(np.apply_along_axis(observe, 2, np.where(is_done[..., None], 0, states[:, :, time])))
        for n, e in np.argwhere(~is_done):
            states[n, e, time + 1], reward, done = step(states[n, e, time].copy(), actions[n, e].copy())
            returns[n, e], is_done[n, e] = returns[n, e] + np.sum(reward), np.all(done)
    return returns, states


def check_rollout(nets, step, starts, steps, **options):
    returns, states = nets.rollout(step, starts, steps=steps, record=True, **options)
    expected = by_loop(nets, step, starts, steps, **options)
    np.testing.assert_allclose(states, expected[1], rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(returns, expected[0], rtol=1e-9, atol=1e-11)
    return returns, states


NETS = {
    "small": {"sizes": [5, 7, 1], "activation": "tanh"},
    "large": {"sizes": [5, 131, 67, 2], "activation": "relu", "output_activation": "softmax", "clamp": 1.5},
    "ragged": {"sizes": [5, [1, 4, 2], 1], "activation": np.sin, "gain": [1, 2, 3]},
}


@pytest.mark.parametrize(("device", "name"), on_devices(NETS))
def test_a_rollout_is_a_loop_over_forward(device, name):
    nets = mf.Population(size=3, init_scale=0.6, dtype="float64", device=device, **NETS[name])
    returns, states = check_rollout(nets, cart_pole, STARTS, 40, observe=sensors)
    assert 0 < np.isnan(states[:, :, -1, 0]).mean() < 1
    own = mf.to_device(np.stack([STARTS[::-1], STARTS]), device)
    with override({plans.launch_work: lambda target: 3e7 if target.is_cpu else 3e5 * target.units}):
        some, theirs = nets.rollout(cart_pole, own, steps=40, observe=sensors, which=[2, 0], record=True)
    np.testing.assert_allclose(some, [returns[2, ::-1], returns[0]], rtol=1e-13, atol=1e-14)
    np.testing.assert_array_equal(theirs, [states[2, ::-1], states[0]])
    assert not nets.rollout(cart_pole, STARTS, steps=0, observe=sensors, record=True)[0].any()


@pytest.mark.slow_on_pocl
def test_float32_follows_float64_and_keeps_the_digits_of_a_long_sum(device):
    def drift(state, action):
        return state, 0.1 + action[0] ** 2, False

    nets = mf.Population([4, 16, 1], 70, activation="tanh", device=device)
    expected = 20_000 * (0.1 + nets.forward(STARTS)[..., 0].astype(float) ** 2)
    np.testing.assert_allclose(nets.rollout(drift, STARTS, steps=20_000), expected, rtol=5e-6)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("episodes", [1, 5, 17])
def test_a_large_net_plays_any_number_of_episodes(device, dtype, episodes):
    nets, starts = (
        mf.Population([5, 64, 64, 1], 2, activation="tanh", dtype=dtype, device=device),
        np.resize(STARTS, (episodes, 4)),
    )
    expected = by_loop(nets, cart_pole, starts, 5, sensors)[0]
    np.testing.assert_allclose(nets.rollout(cart_pole, starts, steps=5, observe=sensors), expected, 1e-5)


def like_gym(state, action):
    x, speed, angle, spin = state
    force = 1.0 if action[0] > action[1] else -1.0
    done = bool(x < -0.9 or x > 0.9 or abs(angle) > 0.95)
    return (x + 0.1 * speed, speed + 0.1 * force, angle + 0.1 * math.sin(spin), min(spin, 0.5)), 0 if done else 1, done


def in_place(state, action):
    state[2:] += 0.1 * np.clip(action, -0.6, 0.6)
    state[:2] += 0.1 * state[2:]
    if np.linalg.norm(state[:2]) < 0.5:
        return state, 10.0, True
    return state, -np.sum(state**2), np.any(abs(state) > 1.2)


def filled(state, action):
    new = np.zeros(4)
    for k in range(4):
        new[k] = state[k - 1] + action[k % 2] * (np.argmax(action) - 0.5)
    return new, state @ state, False


def linear(state, action):
    return np.concatenate([(MIXING @ state)[:2], action]), -abs(action[:1]), state[0] > 0.8


class Plant:
    rate, pushes = 0.1, np.array([-1.0, 2.0])

    def step(self, state, action):
        for _ in range(3):
            state = state + self.rate * np.append(state[1:], self.pushes[np.argmax(action)])
        return np.where(state > 1, 1, state), float(state[0] > 0), state.max() > 0.99


REWARDS, MOVES = np.arange(12).reshape(3, 4) ** 2, np.array([[0.5, 0], [0, 0.4], [-0.3, 0.1]])


def on_a_grid(state, action):
    x, y = int(2.9 * np.tanh(state[0])), int(np.clip(4 * state[1], -4, 3))
    is_blocked = (REWARDS % 5 == 1)[x, y]
    place = state[:2] if is_blocked else state[:2] + MOVES[x] * action
    return np.r_[place, state[y], REWARDS[1, y] / 50], REWARDS[x][y] + REWARDS[:, y].sum(), isinstance(3, int) and x > 1


def test_an_index_out_of_range_ends_its_episode_with_nan():
    nets, starts = mf.Population([1, 1], 1, device="cpu"), np.array([[2.5], [3], [-3], [-4], [np.inf]])
    returns = nets.rollout(lambda s, a: (s, MOVES[int(s[0]), 0] < 0, False), starts, steps=2)
    np.testing.assert_array_equal(returns, [[2, np.nan, 0, np.nan, np.nan]])


@pytest.mark.parametrize("step", [like_gym, in_place, filled, linear, Plant().step, on_a_grid])
def test_steps_as_people_write_them(step):
    check_rollout(mf.Population([4, 2], 3, dtype="float64", device="cpu"), step, STARTS, 6)


def test_captured_numbers_are_read_at_each_call():
    nets, plant = mf.Population([4, 2], 3, dtype="float64", device="cpu"), Plant()
    for plant.rate in 0.1, 0.02:
        check_rollout(nets, plant.step, STARTS, 6)


@pytest.mark.slow_on_pocl
def test_an_episode_that_turns_nan_ends_alone(device):
    def falling(state, action):
        return [state[0] - 1, np.sqrt(state[0])], 1.0, False

    nets = mf.Population([2, 1], 2, device=device)
    returns, states = nets.rollout(falling, [[9, 0], [1.5, 0], [9, 0]], steps=5, record=True)
    np.testing.assert_array_equal(returns, [[5, np.nan, 5]] * 2)
    np.testing.assert_array_equal(states[0, 1, :, 0], [1.5, 0.5, -0.5, -1.5, np.nan, np.nan])


class Timed:
    time = 0

    def tick(self):
        self.time += 1

    def step(self, state, action):
        self.tick()
        return state, 1.0, self.time >= 1000


def holding():
    held = 0

    def step(state, action):
        nonlocal held
        held = held + 1 if state[0] < 0 else 0
        return state, 1.0, held > 1000

    return step


def smooth(state, action, last=np.zeros(2)):  # noqa: B008
    change, last[:] = action - last, action
    return state, -change @ change, False


def gusty(draw):
    return lambda state, action: (state + (draw() < 1e-9), 1.0, False)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Timed().step, "changes self.time with each call"),
        (holding(), "changes held with each call"),
        (smooth, "remembers last from"),
        (gusty(np.random.default_rng(0).random), "random generator"),
        (gusty(random.random), "random generator"),
        (gusty(lambda: np.random.rand()), "random generator"),
    ],
)
def test_a_step_with_a_memory_of_its_own_is_refused(step, message):
    with pytest.raises(TypeError, match=message):
        mf.Population([4, 2], 3, device="cpu").rollout(step, STARTS, steps=2000)


def test_a_step_may_overwrite_an_object_before_it_reads_it():
    plant = Plant()

    def step(state, action):
        plant.state = state
        return plant.step(plant.state, action)

    check_rollout(mf.Population([4, 2], 3, dtype="float64", device="cpu"), step, STARTS, 6)


def until_small(state, action):
    while abs(state[0]) > 1e-3:
        state = state / 2
    return state, 0, False


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (until_small, {}, r"(?s)until_small cannot be traced.*while abs.*loop over forward"),
        (lambda s, a: (s + np.random.default_rng().normal(), 0, False), {}, "random numbers"),
        (lambda s, a: (s, 0), {}, r"returns 2 values; it must return \(state, reward, done\)"),
        (lambda s, a: (s, 0, False, False, {}), {}, "terminated or truncated"),
        (lambda s, a: (s[:3], 0, False), {}, "3 values for state, which must have 4"),
        (lambda s, a: (s, a, False), {}, "2 values for reward"),
        (lambda s, a: (s, a[2], False), {}, "out of bounds"),
        (lambda s, a: (s, [1, 2, 3][int(s[0])], False), {}, "read from an array"),
        ("cart", {}, "step must be a function"),
        (linear, {"observe": sensors}, "5 values for the inputs, which must have 4"),
        (linear, {"state": STARTS[:, :3]}, "Pass observe="),
        (linear, {"state": STARTS[0]}, "makes one episode"),
        (linear, {"steps": -1}, "steps is -1"),
    ],
)
def test_wrong_rollouts(step, options, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        mf.Population([4, 2], 3, device="cpu").rollout(step, **{"state": STARTS, "steps": 3} | options)


@pytest.mark.slow
def test_ctrl_c_ends_endless_episodes(device):
    nets = mf.Population([4, 2], 3, device=device)
    nets.rollout(filled, STARTS, steps=1)
    assert seconds_to_stop(lambda: nets.rollout(filled, STARTS * 0, steps=2 * 10**9)) < 2


@pytest.mark.slow_on_pocl
def test_mutation_follows_its_stream_and_leaves_the_rest_alone(device):
    nets = mf.Population([3, [5, 2, 5], 2], dtype="float64", init_scale=1, device=device)
    before = nets.parameters
    nets.mutate([0.5, 2], seed=7, which=[2, 1])
    u = philox.uniforms(7, 2, np.arange(3)[:, None], 0, np.arange(before.shape[1]))
    noise = np.sqrt(-2 * np.log(1 - u[..., 0])) * np.cos(2 * np.pi * u[..., 1]) * [[0], [2], [0.5]]
    np.testing.assert_allclose(nets.parameters, before + noise * (before != 0), atol=1e-13)
    with pytest.raises(ValueError, match="net 1 more than once"):
        nets.mutate(1, seed=0, which=[1, -2])


@pytest.mark.slow_on_pocl
def test_assigned_nets_bring_their_widths_gains_and_optimiser_state(device):
    nets = mf.Population([4, [3, 2, 3], 1], gain=[1, 2, 3], dtype="float64", device=device)
    options = {"x": STARTS, "y": STARTS[:, 0], "epochs": 2, "shuffle": False}
    nets.fit(**options)
    expected = nets[[1, 1, 0]]
    nets[[2, 0, 2]] = nets[[2, 1, 0]].to("cpu")
    assert (nets.sizes[1].tolist(), nets.sizes[::2], nets.activation) == ([2, 2, 3], (4, 1), "sigmoid")
    np.testing.assert_array_equal(nets.fit(**options).train_loss, expected.fit(**options).train_loss)
    nets[::-1] = nets
    np.testing.assert_array_equal(nets.parameters, expected.parameters[::-1])
    nets[:] = fresh = mf.Population([4, 3, 1], dtype="float64", device=device)
    np.testing.assert_allclose(nets.fit(**options).train_loss[2], fresh.fit(**options).train_loss[0], rtol=1e-12)


def test_only_like_nets_are_assigned():
    nets = mf.Population([4, 3, 1], 3, activation=lambda s: s * 2, output_activation="tanh")
    like = {"activation": nets.activation, "output_activation": nets.output_activation}
    nets[0] = wide = mf.Population(nets.sizes, dtype="float64", seed=5, **like)
    np.testing.assert_array_equal(nets.parameters[0], wide.parameters[0].astype("f4"))
    assert pickle.loads(pickle.dumps(nets)).activation(np.array([3.0])) == 6
    for others, message in [
        (mf.Population([4, 2, 1], **like), "sizes="),
        (mf.Population([4, 3, 1], activation=lambda s: s * 3, output_activation="tanh"), "another function"),
        (nets, "picks 2 nets, but 3 are given"),
        (nets.parameters, "holds nets"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            nets[:2] = others


def breed_and_play(device):
    for sizes in [5, 7, 1], [5, 21, 6, 2]:
        nets = mf.Population(sizes, 3, device=device)
        nets[1:] = nets[0]
        nets.mutate(0.1, seed=0)
        with override({plans.launch_work: lambda target: 1}):
            assert np.isfinite(nets.rollout(cart_pole, STARTS, steps=2, observe=sensors, record=True)[0]).all()


@pytest.mark.slow
def test_oclgrind_finds_no_race_and_no_stray_access():
    assert oclgrind_report(breed_and_play) == ""


@pytest.mark.slow
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool):
    assert sanitizer_report(tool, breed_and_play) == ""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["small", "large"])
def test_rollouts_compile_with_nvrtc(name):
    members = mf.Population(device="cpu", **NETS[name])._members
    architecture, call = members.design.architecture(h100()), arrays.call_on(members.device, STARTS)
    job = checked_rollout(call, architecture, 1, cart_pole, STARTS, 1, sensors, True)
    plan = plans.plan_episodes(architecture, 16, h100())
    assert nvrtc_compiles((play, plan.lanes, Episodes(architecture, job.dynamics, Source(STARTS.dtype, 0), True), plan))
