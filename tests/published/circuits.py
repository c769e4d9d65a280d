"""Diodes, impedance, resonators and solids."""

import math

import numpy as np
import scipy.special as sc
from scipy.integrate import quad
from scipy.optimize import newton

from .cases import mixes_points, pointwise, solves

VOLTS = np.linspace(0, 0.62, 40)
HERTZ = np.logspace(-1, 5, 40)
THERMAL = 0.02585


@pointwise(VOLTS, (3, -8, 1.25, 0.03, 20), start=(2.9, -7.9, 1.27, 0.025, 25), noise=0.001)
def solar_cell(v, photo, log_i0, n, rs, rsh):
    i0, a, share = 10**log_i0, n * THERMAL, 1 + rs / rsh
    w = sc.lambertw(rs * i0 / (a * share) * np.exp((rs * (photo + i0) + v) / (a * share)))
    return np.real((photo + i0 - v / rsh) / share - a / rs * w)


@pointwise(np.linspace(0.3, 1.2, 40), (-20, 1.5, 12), start=(-19.5, 1.55, 11))
def diode_with_a_resistor(v, log_i0, n, r):
    a = n * THERMAL
    return np.log(a / r * sc.wrightomega(log_i0 + np.log(r / a) + v / a).real)


@solves(np.linspace(-0.3, 0.3, 25), (0.01, 0.45, 0.4))
def butler_volmer_with_an_ohmic_drop(overpotential, i0, alpha, r):
    def drop(eta):
        return eta + r * i0 * (np.exp(alpha * eta / THERMAL) - np.exp((alpha - 1) * eta / THERMAL)) - overpotential

    return (overpotential - newton(drop, overpotential / 2, tol=1e-13, maxiter=100)) / r


def parallel(*branches):
    return 1 / sum(1 / z for z in branches)


@mixes_points(HERTZ, (20, 250, 2e-5, 0.85, 60))
def randles_cell(f, rs, rct, q, n, warburg):
    omega = 2 * np.pi * np.array(f)
    z = rs + parallel(rct + warburg * (1 - 1j) / np.sqrt(omega), 1 / (q * (1j * omega) ** n))
    return np.hstack([z.real, z.imag])


@pointwise(HERTZ, (15, 120, 0.3))
def finite_diffusion(f, rs, rd, tau):
    root = np.sqrt(2j * np.pi * f * tau)
    return abs(rs + rd * np.tanh(root) / root)


@pointwise(HERTZ, (8, 1e-3, 0.8, 0.6))
def havriliak_negami_loss(f, strength, tau, alpha, beta):
    return -np.imag(strength / (1 + (1j * 2 * np.pi * f * tau) ** alpha) ** beta)


@mixes_points(np.linspace(-5, 5, 81), (0.3, 1.2, 1.6))
def phase_of_a_resonator(detuning, centre, width, coupling):
    return np.unwrap(np.angle(1 - coupling / (1 + 2j * (detuning - centre) / width)))


@pointwise(np.linspace(0.002, 0.5, 50), (0.5, 0.02))
def weak_antilocalisation(field, alpha, dephasing):
    ratio = dephasing / np.abs(field)
    return -alpha * (sc.digamma(0.5 + ratio) - np.log(ratio))


def langevin(x):
    return 1 / math.tanh(x) - 1 / x if abs(x) > 1e-4 else x / 3


@pointwise(np.linspace(-2, 2, 41), (3, 4, 0.4))
def superparamagnet(field, saturation, moment, susceptibility):
    return np.array([saturation * langevin(moment * h) + susceptibility * h for h in field])


@pointwise(np.linspace(0, 8, 80), (0.25, 2.2, 0.2), start=(0.22, 2.15, 0.25))
def muon_precession(t, asymmetry, frequency, damping):
    return asymmetry * (1 / 3 + 2 / 3 * sc.jn(0, frequency * t) * np.exp(-damping * t))


@solves(np.linspace(10, 300, 20), (1.2, 320))
def debye_heat_capacity(temperature, atoms, debye):
    integral = np.vectorize(lambda top: quad(lambda x: x**4 * np.exp(x) / np.expm1(x) ** 2, 0, top)[0])
    return 9 * atoms * 8.314 * (temperature / debye) ** 3 * integral(debye / temperature)


@mixes_points(np.linspace(0, 60, 61), (0.05, 0.03, 12))
def battery_under_pulses(t, r0, r1, tau):
    current = np.where((t // 15) % 2 == 0, 2.0, 0.0)
    drops = [0.0]
    for dt, i in zip(np.diff(t), current, strict=False):
        keep = math.exp(-dt / tau)
        drops.append(drops[-1] * keep + r1 * (1 - keep) * i)
    return 3.7 - r0 * current - np.asarray(drops)
