"""Profiles of galaxies and stars, light curves, orbits and distances."""

import math

import numpy as np
from scipy import integrate, interpolate, stats
from scipy.special import gammaincc, i0, i1, k0, k1, loggamma

from .cases import mixes_points, pointwise, solves

RADII = np.linspace(0.3, 20, 40)
WAVELENGTHS = np.linspace(6540, 6590, 101)
TEMPLATE = 1 - 0.6 * np.exp(-0.5 * ((WAVELENGTHS - 6563) / 1.2) ** 2)


@pointwise(RADII, (220, 3, 0.5))
def rotation_of_a_disc(r, speed, scale, halo):
    y = r / (2 * scale)
    return np.sqrt(speed**2 * 4 * y**2 * (i0(y) * k0(y) - i1(y) * k1(y)) + (10 * halo * r) ** 2)


@pointwise(RADII, (1000, 5, 2))
def sersic_by_total_flux(r, flux, radius, n):
    b = np.polyval([46 / 25515, 4 / 405, -1 / 3], 1 / n) + 2 * n
    centre = flux * b ** (2 * n) / (2 * math.pi * n * radius**2 * math.gamma(2 * n))
    return -2.5 * np.log10(centre * np.exp(-b * (r / radius) ** (1 / n)))


@pointwise(np.geomspace(0.02, 5, 30), (40, 1.1, -0.4))
def cumulative_schechter(luminosity, density, knee, alpha):
    return density * np.exp(loggamma(alpha + 1)) * gammaincc(alpha + 1, luminosity / knee)


@pointwise(np.linspace(-8, 8, 65), (100, 3.5, 0.3, 1.2))
def residuals_with_heavy_tails(x, count, df, centre, scale):
    return count * stats.t.pdf(x, df, centre, scale)


@pointwise(np.linspace(0, 30, 45), (50, 0.3, 1.0, 2.0))
def radial_velocity(t, k, e, omega, periastron, period=11.3):
    mean = 2 * np.pi * ((t - periastron) / period % 1)
    anomaly = mean.copy()
    for _ in range(8):
        anomaly -= (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    true = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(anomaly / 2), np.sqrt(1 - e) * np.cos(anomaly / 2))
    return k * (np.cos(true + omega) + e * np.cos(omega))


@mixes_points(np.linspace(0, 30, 45), (50, 0.3, 2.0))
def orbit_iterated_until_all_points_settle(t, k, e, periastron):
    mean = 2 * np.pi * (t - periastron) / 11.3
    anomaly, change = mean, np.inf
    while np.max(np.abs(change)) > 1e-12:
        change = (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        anomaly = anomaly - change
    return k * np.sqrt(1 - e * e) * np.cos(anomaly) / (1 - e * np.cos(anomaly))


@pointwise(np.linspace(0, 1, 60), (12, 0.3, -0.2, 0.1, 0.08))
def fourier_light_curve(phase, mean, *coefficients):
    magnitude = mean
    for k in range(len(coefficients) // 2):
        a, b = coefficients[2 * k : 2 * k + 2]
        magnitude = magnitude + a * np.cos(2 * np.pi * (k + 1) * phase) + b * np.sin(2 * np.pi * (k + 1) * phase)
    return magnitude


@pointwise(np.geomspace(0.1, 100, 40), (5, 4.2, 0.8, 2.1))
def broken_power_law(e, norm, knee, low, high):
    index = np.select([e < knee, e >= knee], [low, high])
    return np.log10(norm * (e / knee) ** -index)


@mixes_points(WAVELENGTHS, (45, 1.5, 1.0))
def broadened_template(wavelength, velocity, dispersion, level):
    kernel = stats.norm.pdf(np.arange(-12, 13) * 0.5, scale=dispersion)
    smooth = 1 - np.convolve(1 - TEMPLATE, kernel / sum(kernel), "same")
    spline = interpolate.splrep(wavelength * (1 + velocity / 299792.458), smooth)
    return level * interpolate.splev(wavelength, spline, ext=3)


@mixes_points(np.linspace(1, 80, 50), (8, 14))
def nickel_powered_supernova(t, mass, diffusion):
    heating = 2 * t / diffusion**2 * np.exp((t / diffusion) ** 2) * (3.2 * np.exp(-t / 8.8) + 0.7 * np.exp(-t / 111))
    return mass * np.exp(-((t / diffusion) ** 2)) * integrate.cumulative_trapezoid(heating, t, initial=0)


@solves(np.linspace(0.05, 1.5, 20), (70, 0.3))
def distance_modulus(z, h0, matter):
    comoving = [integrate.quad(lambda u: (matter * (1 + u) ** 3 + 1 - matter) ** -0.5, 0, each)[0] for each in z]
    return 5 * np.log10((1 + z) * 299792.458 / h0 * np.array(comoving)) + 25
