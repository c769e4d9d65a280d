"""One small call of each family. Many tests share them, and so their kernels."""

import subprocess

import numpy as np
from checkers import python_calling

import manyfit as mf

DECAY = "a*exp(-k*x)"
T = np.linspace(0, 4, 16)
Y = 100 * np.exp(-T) + np.random.default_rng(0).normal(size=(20_000, 16))
BITS = (Y[:64, :6] > 100 * np.exp(-T[:6])).astype(np.float32)


def fit(device, y=Y[:64], **options):
    return mf.curve_fit(DECAY, T, y, (80, 2), device=device, **options)


def population(device):
    return mf.Population([6, 4, 1], 3, device=device)


def trained_population(device):
    (nets := population(device)).fit(BITS, BITS[:, :1], epochs=1)
    return nets


def trained_rbm(device):
    (rbm := mf.RBM(6, 3, device=device)).fit(BITS, epochs=1, batch_size=16)
    return rbm


CALLS = {
    "fit": lambda device: fit(device).params,
    "reduce": lambda device: mf.sum(Y[:64], axis=0, device=device),
    "nets": lambda device: trained_population(device).parameters,
    "rbm": lambda device: trained_rbm(device).weights,
}


def call_all(device):
    return np.concatenate([np.ravel(call(device)) for call in CALLS.values()])


def in_a_process(function, *args, **options):
    """What a top-level function of a test module prints. The time allowed only guards against a hang."""
    done = subprocess.run(python_calling(function, *args), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
