"""One small call of each feature that has a route of its own, beside those in `calls`."""

import numpy as np
from calls import BITS, T, Y
from scipy import ndimage
from scipy.integrate import odeint
from scipy.interpolate import CubicSpline

import manyfit as mf


def convolved(t, a, k):
    return np.convolve(a * np.exp(-k * t), [0.5, 0.3, 0.2])[: len(t)]


def looped(t, a, k):
    curve = np.zeros(len(t))
    for i in range(len(t)):
        curve[i] = a
        a = a - 0.2 * k * a
    return curve


def integrated(t, a, k):
    return odeint(lambda c, _: -k * c, [a], t)[:, 0]


def splined(t, a, k):
    return CubicSpline(t, a * np.exp(-k * t))(0.9 * t)


def called(t, a, k):
    return ndimage.median_filter(a * np.exp(-k * t), 1)


MODELS = [convolved, looped, integrated, splined, called]
SLOW_MODEL = "ignore::manyfit.SlowModelWarning"

_rng = np.random.default_rng(0)
_angle, _height = _rng.uniform(0, 4, 40), _rng.uniform(-1, 1, 40)
RING = np.c_[np.cos(_angle), np.sin(_angle)] + _rng.normal(0, 0.01, (40, 2))
CONE = np.c_[RING * (2 + _height[:, None]), 3 * _height]
NEAR = _rng.integers(0, 41, (8, 12))


def step(state, action):
    return [state[0] + 0.1 * action[0], state[1]], -(state[0] ** 2), abs(state[0]) > 3


def _mutated_and_played(device):
    (nets := mf.Population([2, 4, 1], 3, device=device)).mutate(0.1, seed=1)
    return nets.rollout(step, RING[:4], steps=5)


def _fitting(model):
    return lambda device: mf.curve_fit(model, T, Y[:4], (80, 2), device=device).params


FEATURES = {model.__name__: _fitting(model) for model in MODELS} | {
    "ellipse": lambda device: mf.fit_ellipse(RING * [2, 1], device=device).params,
    "cone": lambda device: mf.fit_cone(CONE, device=device).params,
    "zone": lambda device: mf.fit_circle(RING, method="minimum_zone", device=device).params,
    "neighbours": lambda device: mf.fit_plane(CONE, neighbors=NEAR, device=device).params,
    "quantile": lambda device: mf.quantile(Y[:200], [0.1, 0.5], axis=0, device=device),
    "groups": lambda device: mf.reduce_by(Y[:64], np.arange(64) % 5, op="median", device=device).values,
    "weights": lambda device: mf.var(Y[:64], axis=1, weights=T, where=Y[:64] > 2, device=device),
    "rollout": _mutated_and_played,
    "sample": lambda device: mf.RBM(6, 3, device=device).sample(64, steps=3, start=BITS),
}


def call_features(device):
    return np.concatenate([np.ravel(call(device)) for call in FEATURES.values()])
