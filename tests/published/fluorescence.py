"""Lifetimes, correlation spectroscopy, recovery after bleaching, and photon counts."""

from math import erfc, exp, sqrt

import numpy as np
from scipy import ndimage, special, stats
from scipy.fft import irfft, rfft
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

from .cases import mixes_points, pointwise

NANOSECONDS = np.arange(128) * 0.1
IRF = np.exp(-0.5 * ((NANOSECONDS - 1.5) / 0.2) ** 2)
LAGS = np.logspace(-6, 0, 80)


@mixes_points(NANOSECONDS, (700, 0.6, 300, 3, 5))
def reconvolved_biexponential(t, a1, tau1, a2, tau2, background):
    decay = a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2)
    return np.convolve(decay, IRF / IRF.sum(), mode="full")[: len(t)] + background


@mixes_points(NANOSECONDS, (1000, 2.5, 1.4))
def periodic_reconvolution_with_a_colour_shift(t, amplitude, tau, shift):
    n, whole = len(t), int(np.floor(shift))
    irf = (1 - shift + whole) * np.roll(IRF, whole) + (shift - whole) * np.roll(IRF, whole + 1)
    decay = np.exp(-t / tau) / (1 - np.exp(-12.8 / tau))
    return amplitude * np.real(np.fft.ifft(np.fft.fft(decay) * np.fft.fft(irf / np.sum(irf))))[:n]


class Reconvolution:
    def __init__(self, t, irf):
        self.spline = CubicSpline(t, irf)

    def __call__(self, t, photons, tau, shift):
        size = 2 * t.size
        curve = irfft(rfft(self.spline(t - shift), size) * rfft(np.exp(-t / tau), size))[: t.size]
        curve /= curve.sum()
        return photons * curve


mixes_points(NANOSECONDS, (1e4, 2.5, 0.13), name="reconvolution_to_a_photon_count")(Reconvolution(NANOSECONDS, IRF))


@mixes_points(NANOSECONDS, (500, 1.8, 12))
def decay_by_a_recursive_filter(t, amplitude, tau, background):
    return amplitude * lfilter([1.0], [1.0, -np.exp(-(t[1] - t[0]) / tau)], IRF) + background


@mixes_points(NANOSECONDS, (1000, 2.4, 0.5))
def gaussian_spread_of_lifetimes(t, peak, centre, width):
    lifetimes = np.linspace(0.1, 6, 40)
    weights = stats.norm.pdf(lifetimes, centre, width)
    decay = np.exp(-np.outer(t, 1 / lifetimes)).dot(weights)
    curve = np.convolve(IRF, decay)[: len(t)]
    return peak * curve / np.max(curve)


@mixes_points(np.linspace(-2, 10, 121), (2, 1.5, 2.3))
def blurred_transient(t, amplitude, tau, blur):
    ideal = np.where(t >= 0, amplitude * np.exp(-t / tau), 0.0)
    return ndimage.gaussian_filter1d(ideal, blur, radius=15)


@mixes_points(NANOSECONDS, (3, 0.35, 1.2))
def both_polarisations(t, tau, r0, rotation):
    total, anisotropy = np.exp(-t / tau), r0 * np.exp(-t / rotation)
    half = len(t) // 2
    return np.concatenate([(total * (1 + 2 * anisotropy))[:half], (total * (1 - anisotropy))[:half]])


@pointwise(NANOSECONDS, (1000, 2, 1.5, 0.2))
def decay_under_a_gaussian_response(t, amplitude, tau, t0, sigma):
    if tau == 0:
        return np.zeros(len(t))
    k = 1.0 / tau
    return (
        amplitude / 2 * np.exp(k * (t0 - t + k * sigma**2 / 2)) * special.erfc((t0 + k * sigma**2 - t) / sigma / 2**0.5)
    )


@pointwise(NANOSECONDS, (1000, 2, 1.5, 0.2))
@np.vectorize
def the_same_for_one_time(t, amplitude, tau, t0, sigma):
    if t < t0 - 8 * sigma:
        return 0.0
    return (
        amplitude / 2 * exp(sigma**2 / (2 * tau**2) - (t - t0) / tau) * erfc((sigma / tau - (t - t0) / sigma) / sqrt(2))
    )


@pointwise(NANOSECONDS, (700, 0.4, 300, 3, 10))
def any_number_of_exponentials(t, *params):
    params = np.asarray(params)
    amplitudes, lifetimes = params[:-1:2], params[1:-1:2]
    if np.any(lifetimes <= 0):
        return np.full_like(t, 1e10)
    return np.sum(amplitudes[:, None] * np.exp(-t[None, :] / lifetimes[:, None]), axis=0) + params[-1]


def triplet(lag, fraction, tau):
    if tau == 0 or fraction == 0:
        return 1
    return 1 + fraction / (1 - fraction) * np.exp(-lag / tau)


@pointwise(LAGS, (4, 1e-3, 0.2, 8e-6, 0.02))
def diffusion_with_a_triplet(lag, n, tau_d, fraction, tau_t, offset, aspect=5.0):
    diffusion = 1 / ((1 + lag / tau_d) * np.sqrt(1 + lag / (aspect**2 * tau_d)))
    return offset + diffusion * triplet(lag, fraction, tau_t) / n


@pointwise(LAGS, (2, 3e-4))
def diffusion_in_an_evanescent_field(lag, n, tau_z):
    u = np.sqrt(lag / (4 * tau_z))
    return ((1 - 2 * u**2) * np.real(special.wofz(1j * u)) + 2 * u / np.sqrt(np.pi)) / n


@pointwise(np.linspace(0.2, 40, 60), (0.8, 2.5, 0.1))
def recovery_of_a_bleached_disc(t, mobile, tau, floor):
    z = 2 * tau / t
    return floor + mobile * np.exp(-z) * (special.iv(0, z) + special.iv(1, z))


@pointwise(np.linspace(0, 30, 60), (1.5, 4, 1.0))
def recovery_of_a_gaussian_spot(t, depth, tau, level):
    import math

    return level * sum((-depth) ** n / math.factorial(n) / (1 + n * (1 + 2 * t / tau)) for n in range(15))


@pointwise(np.arange(25), (5000, 6.3))
def photon_histogram(k, total, mean):
    return total * stats.poisson.pmf(k, mean)


@pointwise(np.arange(25), (5000, 6.3))
def photon_histogram_written_out(k, total, mean):
    return total * mean**k / special.factorial(k) * np.exp(-mean)


@pointwise(np.meshgrid(np.arange(11.0), np.arange(11.0)), (200, 5.2, 4.7, 1.1, 10), start=(180, 5, 5, 1, 8))
def airy_spot(xy, height, x0, y0, k, background):
    x, y = xy
    r = k * np.hypot(x - x0, y - y0) + 1e-12
    return (background + height * (2 * special.jv(1, r) / r) ** 2).ravel()
