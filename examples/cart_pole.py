"""Evolve nets that swing a pole up on a cart, and nets that need a memory to steady it, since they see no speeds."""

import matplotlib.pyplot as plt
import numpy as np

import manyfit as mf

DT, STEPS, TRACK = 0.04, 150, 2.4


def step(state, action):
    """The state ends with the net's further outputs, which are its memory. A pole that was up must stay up."""
    x, speed, angle, spin, was_up = state[:5]
    sin, cos = np.sin(angle), np.cos(angle)
    push = (10 * action[0] + 0.05 * spin**2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (2 / 3 - cos**2 / 22)
    speed, spin = speed + DT * (push - turn * cos / 22), spin + DT * turn
    after = [x + DT * speed, speed, angle + DT * spin, spin, np.maximum(was_up, cos > 0.8), *action[1:]]
    reward = np.maximum(cos / (1 + (spin**2 + speed**2) / 8), 0.02 * (1 + cos))  # upright, and at rest
    return after, reward, abs(x) > TRACK or (was_up > 0 and cos < 0)


def everything(state):
    return [state[0], state[1] / 2, np.cos(state[2]), np.sin(state[2]), state[3] / 4]


def no_speeds(state):
    return [state[0], 4 * state[2], *state[5:]]


def starts(angles, memories, seed):
    states = np.zeros((len(angles), 5 + memories))
    states[:, :4] = np.random.default_rng(seed).normal(np.outer(angles, [0, 0, 1, 0]), 0.04)
    return states


def evolve(observe, memories, angle, generations, size=384, parents=24):
    """The best nets stay, and mutated copies of them take the other places. No weight leaves the device."""
    inputs = len(observe(np.zeros(5 + memories)))
    nets, course = mf.Population([inputs, 8, 1 + memories], size, activation="tanh", gain=2), []
    children, sigma = np.arange(parents, size), np.geomspace(0.005, 0.3, size - parents)
    for generation in range(generations):
        tasks = starts(
            [0.2, -0.2, *[angle, -angle] * 2], memories, generation
        )  # those near the top teach it to balance
        rewards = nets.rollout(step, tasks, steps=STEPS, observe=observe) / STEPS
        best = np.argsort(-np.log(rewards).sum(axis=1))[:parents]  # the logarithm asks for some success in each
        nets[:] = nets[np.resize(best, size)]
        nets.mutate(sigma, seed=generation, which=children)
        course.append(rewards[best[0]].mean())
    trials = starts([angle, -angle] * 50, memories, generations)
    winner = nets[nets.rollout(step, trials[:50], steps=STEPS, observe=observe).mean(axis=1).argmax()]
    returns, states = winner.rollout(step, trials[50:], steps=STEPS, observe=observe, record=True)
    return course, returns[0] / STEPS, states[0]


runs = {
    "swinging up": evolve(everything, 0, np.pi, 400),
    "speeds hidden, with memory": evolve(no_speeds, 2, 0.3, 100),
    "speeds hidden, no memory": evolve(no_speeds, 0, 0.3, 100),
}

figure, panels = plt.subplots(2, len(runs), figsize=(11, 4), layout="constrained", sharey="row", height_ratios=(3, 2))
for (name, (course, scores, states)), curve, film in zip(runs.items(), *panels, strict=True):
    balanced = np.mean((np.cos(states[:, -STEPS // 3 :, 2]) > np.cos(0.1)).all(axis=1))
    print(
        f"{name}: a reward of {scores.mean():.2f} a step, and {balanced:.0%} of new episodes end within 6° of upright."
    )
    curve.plot(course)
    curve.set(title=name, xlabel="generation", ylabel="reward a step", ylim=(0, 1))
    for time, (x, _, angle, *_) in list(enumerate(states[0]))[::2]:
        film.plot([x, x + np.sin(angle)], [0, np.cos(angle)], color=plt.cm.viridis(time / STEPS), alpha=0.7)
    film.set(xlim=(-3.4, 3.4), aspect="equal", xlabel="the pole, from dark to light")
figure.savefig("cart_pole.png", dpi=80)
