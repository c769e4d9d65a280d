"""Contrast, perfusion, diffusion and relaxation MRI."""

import math

import numpy as np
import scipy.special
from scipy import integrate, signal
from scipy.interpolate import interp1d
from scipy.linalg import expm, toeplitz
from scipy.special import erf, gamma
from scipy.stats import gamma as gamma_distribution

from .cases import mixes_points, pointwise

MINUTES = np.linspace(0, 5, 60)
B_VALUES = np.array([0, 10, 20, 30, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1000.0])
ECHOES = np.arange(1, 25) * 8.0


def population_aif(t):
    first_pass = 5.7 * np.exp(-((t - 0.4) ** 2) / 0.02) + np.exp(-((t - 0.7) ** 2) / 0.05)
    return first_pass + 1.05 * np.exp(-0.17 * t) / (1 + np.exp(-38 * (t - 0.6)))


AIF = population_aif(MINUTES)


@mixes_points(MINUTES, (0.25, 0.4))
def tofts_by_convolution(t, ktrans, ve):
    dt = t[1] - t[0]
    return np.convolve(AIF, ktrans * np.exp(-ktrans / ve * t))[: len(t)] * dt


@mixes_points(MINUTES, (0.25, 0.4, 0.05), bounds=(0, [5, 1, 1]))
def extended_tofts_by_trapezoids(t, ktrans, ve, vp):
    tissue = np.zeros(len(t))
    for k in range(1, len(t)):
        tissue[k] = np.trapezoid(AIF[: k + 1] * np.exp(-(ktrans / ve) * (t[k] - t[: k + 1])), t[: k + 1])
    return vp * AIF + ktrans * tissue


@mixes_points(MINUTES, (0.02, 0.08))
def patlak(t, ki, vp):
    return integrate.cumulative_trapezoid(ki * AIF, t, initial=0) + vp * AIF


def exponential_convolution(time_constant, t, a):
    """Exact for a piecewise linear input."""
    if time_constant == 0:
        return a
    steps = np.diff(t) / time_constant
    decay = np.exp(-steps)
    gain = a[:-1] * (1 - decay) + np.diff(a) / steps * (steps - 1 + decay)
    f = np.zeros(len(t))
    for i in range(len(t) - 1):
        f[i + 1] = decay[i] * f[i] + gain[i]
    return f


@mixes_points(MINUTES, (0.8, 0.15, 0.3, 0.1), bounds=(1e-4, 5))
def two_compartment_exchange(t, fp, ps, ve, vp):
    whole, outside, plasma = (vp + ve) / fp, ve / ps, vp / fp
    root = np.sqrt((whole + outside) ** 2 - 4 * outside * plasma)
    slow, fast = 0.5 * (whole + outside + root), 0.5 * (whole + outside - root)
    share = (whole - fast) / (slow - fast)
    curves = [exponential_convolution(each, t, AIF) for each in (slow, fast)]
    return (vp + ve) * (share * curves[0] + (1 - share) * curves[1])


@mixes_points(MINUTES, (0.25, 0.6, 0.12))
def tofts_with_a_delayed_input(t, ktrans, kep, delay):
    shifted = interp1d(t, AIF, kind="cubic", bounds_error=False, fill_value=(AIF[0], AIF[-1]))(t - delay)
    return ktrans * signal.fftconvolve(shifted, np.exp(-kep * t))[: t.size] * np.mean(np.diff(t))


class Uptake:
    def __init__(self, times, aif):
        self.matrix = toeplitz(aif, np.zeros_like(aif)) * (times[1] - times[0])

    def concentration(self, t, flow, transit, extraction):
        residue = (1 - extraction) * np.exp(-t / transit) + extraction
        return flow * self.matrix @ residue


mixes_points(MINUTES, (0.6, 0.2, 0.15), name="uptake_by_a_matrix")(Uptake(MINUTES, AIF).concentration)


@mixes_points(np.vstack([MINUTES, AIF]), (0.25, 0.6))
def enhancement_of_a_spoiled_echo(X, ktrans, kep):
    t, aif = X
    tissue = ktrans * np.exp(-kep * t) * np.cumsum(aif * np.exp(kep * t)) * (t[1] - t[0])
    e1 = np.exp(-0.005 * (1 / 1.4 + 4.5 * tissue))
    s = (1 - e1) / (1 - np.cos(np.radians(15)) * e1)
    return 100 * (s / s[:3].mean() - 1)


@mixes_points(np.linspace(0, 60, 40), (0.05, 0.03))
def hyperpolarised_lactate(t, kpl, r1):
    step = expm(np.array([[-kpl - 1 / 30, 0], [kpl, -r1]]) * (t[1] - t[0]))
    state, lactate = np.array([1.0, 0.0]), []
    for _ in t:
        lactate.append(state[1])
        state = step @ state * np.cos(np.deg2rad(10))
    return np.array(lactate)


def convolved_exponentials(t, a, b):
    if abs(a - b) < 1e-9:
        return t * np.exp(-a * t)
    return (np.exp(-a * t) - np.exp(-b * t)) / (b - a)


@pointwise(MINUTES, (0.25, 0.4, 0.52))
def tofts_with_a_biexponential_input(t, ktrans, ve, onset):
    if ve <= 0 or ktrans <= 0:
        return np.zeros_like(t)
    since = np.clip(t - onset, 0, None)
    total = 0
    for amplitude, rate in zip((3.99, 4.78), (0.144, 0.0111), strict=True):
        total += amplitude * convolved_exponentials(since, rate, ktrans / ve)
    return ktrans * total


@pointwise(np.arange(60.0), (3, 9.5, 2.5, 2))
def gamma_variate(t, k, t0, alpha, beta):
    c = np.zeros(t.shape)
    after = np.where(t > t0)
    c[after] = k * (t[after] - t0) ** alpha * np.exp(-(t[after] - t0) / beta)
    return c


@pointwise(np.linspace(0, 30, 61), (2, 6, 0.17))
def haemodynamic_response(t, height, peak, undershoot):
    return height * (gamma_distribution.pdf(t, peak) - undershoot * gamma_distribution.pdf(t, 16))


@pointwise(np.linspace(0.2, 4, 30), (60, 0.75))
def arterial_spin_labelling(times, cbf, arrival, duration=1.8, t1=1.3):
    out = np.zeros(len(times))
    for i, t in enumerate(times):
        scale = 2 * cbf / 6000 * t1 * math.exp(-arrival / 1.65)
        if t < arrival:
            out[i] = 0
        elif t < arrival + duration:
            out[i] = scale * (1 - math.exp(-(t - arrival) / t1))
        else:
            out[i] = scale * math.exp(-(t - duration - arrival) / t1) * (1 - math.exp(-duration / t1))
    return out


@pointwise(B_VALUES, (100, 0.2, 0.03, 0.001), bounds=([0, 0, 0.005, 0], [200, 1, 0.3, 0.005]))
def ivim(b, s0, f, pseudo, d):
    b = np.asarray(b, dtype=float)
    if pseudo < d:
        pseudo, d, f = d, pseudo, 1 - f
    return s0 * (f * np.exp(-b * pseudo) + (1 - f) * np.exp(-b * d))


DIRECTIONS = np.random.default_rng(1).normal(size=(30, 3))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)


@pointwise(DIRECTIONS.T, (1.5, 0.5, 0.4, 0.2, 0.1, -0.1))
def diffusion_tensor(g, xx, yy, zz, xy, xz, yz):
    tensor = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    return np.exp(-np.sum(g * (tensor @ g), axis=0))


@pointwise(np.linspace(0.1, 6, 20), (0.6, 2.0))
def spherical_mean_of_sticks(b, fraction, axial):
    def powder(along, across):
        root = np.sqrt(b * (along - across))
        return np.exp(-b * across) * np.sqrt(np.pi) * erf(root) / (2 * root)

    return fraction * powder(axial, 0) + (1 - fraction) * powder(axial, (1 - fraction) * axial)


@pointwise(ECHOES, (100, 40, 9))
def decay_on_a_rician_floor(te, s0, t2, sigma):
    alpha = (s0 * np.exp(-te / t2) / (2 * sigma)) ** 2
    bessels = (1 + 2 * alpha) * scipy.special.ive(0, alpha) + 2 * alpha * scipy.special.ive(1, alpha)
    return np.sqrt(np.pi * sigma**2 / 2) * bessels


@pointwise(ECHOES, (100, 45, 0.7))
def stretched_decay_by_its_mean(te, s0, mean, beta):
    tau = mean * beta / gamma(1 / beta)
    return s0 * np.exp(-np.power(te / tau, beta))


@pointwise(np.array([50, 100, 200, 400, 800, 1200, 2000, 3000, 5000.0]), (100, 190, 900))
def inversion_recovery(ti, *p):
    return np.abs(p[0] - p[1] * np.exp(-np.divide(ti, p[2])))


@pointwise(np.linspace(-6, 6, 61), (0.85, 0.1, 1.4, 0.1, 3.5, 1.2), start=(0.8, 0, 1.5, 0.08, 3.4, 1))
def z_spectrum(offsets, *pools):
    z = np.ones_like(offsets)
    for amplitude, centre, width in np.reshape(pools, (-1, 3)):
        z -= amplitude * (width / 2) ** 2 / ((width / 2) ** 2 + (offsets - centre) ** 2)
    return z
