"""Spectroscopy, diffraction and small-angle scattering."""

import numpy as np
import scipy as sp
import scipy.stats
from numpy.polynomial import Chebyshev
from scipy import constants
from scipy.integrate import quad, simpson
from scipy.special import dawsn, gammainc, gammaln, j1, spherical_jn

from .cases import mixes_points, pointwise, solves

ENERGY = np.linspace(280, 292, 121)
ANGLE = np.linspace(27, 30, 151)
Q = np.geomspace(0.005, 0.3, 70)


def pseudo_voigt(x, centre, fwhm, eta):
    eta = min(max(eta, 0.0), 1.0)
    u = (x - centre) / (fwhm / 2)
    return eta / (1 + u**2) + (1 - eta) * np.exp(-np.log(2) * u**2)


@pointwise(ANGLE, (900, 28.4, 0.15, 0.4, 50, -8), start=(800, 28.42, 0.18, 0.5, 40, 0))
def copper_doublet(two_theta, height, centre, fwhm, eta, b0, b1):
    second = 2 * np.degrees(np.arcsin(1.54439 / 1.54056 * np.sin(np.radians(centre / 2))))
    peaks = pseudo_voigt(two_theta, centre, fwhm, eta) + 0.5 * pseudo_voigt(two_theta, second, fwhm, eta)
    return height * peaks + Chebyshev([b0, b1], domain=[27, 30])(two_theta)


@pointwise(ANGLE, (100, 28.4, 0.2, 1.8), start=(90, 28.43, 0.25, 1.5))
def pearson_vii(x, area, centre, width, m):
    return area / (width * sp.special.beta(m - 0.5, 0.5)) * (1 + ((x - centre) / width) ** 2) ** -m


@pointwise(ENERGY, (10, 285, 1.2, 3, 0.2, 0.01), start=(9, 285.2, 1, 2, 0, 0))
def skewed_line(x, area, position, width, skew, level, slope):
    return area * scipy.stats.skewnorm.pdf(x, skew, loc=position, scale=width) + np.poly1d([slope, level])(x - 286)


@pointwise(ENERGY, (5, 284.5, 0.4, 0.12), start=(4, 284.6, 0.5, 0.1))
def doniach_sunjic(e, height, e0, width, alpha):
    phase = np.pi * alpha / 2 + (1 - alpha) * np.arctan((e0 - e) / width)
    return height * sp.special.gamma(1 - alpha) * np.cos(phase) / ((e0 - e) ** 2 + width**2) ** ((1 - alpha) / 2)


@pointwise(np.linspace(-5, 5, 101), (3, 0.3, 0.8, 0.4))
def gaussian_line_out_of_phase(x, height, centre, sigma, phase):
    u = (x - centre) / (np.sqrt(2) * sigma)
    return height * (np.cos(phase) * np.exp(-u * u) + np.sin(phase) * 2 / np.sqrt(np.pi) * dawsn(u))


@pointwise(np.linspace(400, 2500, 80), (2e-13, 3200))
def grey_body(nanometres, emissivity, temperature):
    wavelength = nanometres * constants.nano
    exponent = constants.h * constants.c / (wavelength * constants.k * temperature)
    return emissivity * 2 * constants.h * constants.c**2 / wavelength**5 / np.expm1(exponent)


@mixes_points(ENERGY, (10, 285, 0.9, 1.5, 2), start=(9, 285.1, 1, 1, 1.5))
def line_on_a_shirley_background(e, height, centre, fwhm, step, level):
    peak = height * pseudo_voigt(e, centre, fwhm, 0.3)
    return peak + level + step * np.cumsum(peak) / np.sum(peak)


@mixes_points(np.linspace(-0.3, 0.3, 121), (1, 0.02, 0.03))
def fermi_edge_at_a_resolution(e, height, fermi, resolution):
    step = e[1] - e[0]
    padded = np.pad(1 / (np.exp((e - fermi) / 0.0086) + 1), 30, mode="edge")
    kernel = np.exp(-0.5 * (np.arange(-30, 31) * step / resolution) ** 2)
    return height * np.convolve(padded, kernel / kernel.sum(), "valid")


@mixes_points(np.linspace(330, 340, 151), (4, 335, 0.8), start=(3, 335.1, 1))
def derivative_of_a_resonance(field, area, centre, width):
    return np.gradient(area * width / np.pi / ((field - centre) ** 2 + width**2), field)


@mixes_points(np.linspace(-1, 1, 101), (0.4, 0.12, 2))
def quasielastic_scattering(e, elastic, width, scale):
    resolution = sp.stats.norm(0, 0.04).pdf(e)
    line = (1 - elastic) * sp.stats.cauchy.pdf(e, scale=width) * (e[1] - e[0])
    line[np.argmin(np.abs(e))] += elastic
    return scale * sp.signal.convolve(line, resolution, mode="same")


@pointwise(Q, (100, 40, 0.5), noise=0.001)
def spheres(q, scale, radius, background):
    return scale * (3 * spherical_jn(1, q * radius) / (q * radius)) ** 2 + background


@pointwise(Q, (50, 60, 0.55))
def polymer_with_excluded_volume(q, scale, rg, nu):
    u = q**2 * rg**2 * (2 * nu + 1) * (2 * nu + 2) / 6
    a, b = 1 / (2 * nu), 1 / nu
    lower = [sp.special.gamma(each) * gammainc(each, u) / u**each for each in (a, b)]
    return scale * (lower[0] - lower[1]) / nu


@pointwise(Q, (100, 45, 3.2))
def guinier_porod(q, scale, rg, d):
    crossover = np.sqrt(1.5 * d) / rg
    low = q < crossover
    intensity = np.empty_like(q)
    intensity[low] = scale * np.exp(-((q[low] * rg) ** 2) / 3)
    intensity[~low] = scale * np.exp(-d / 2) * (crossover / q[~low]) ** d
    return intensity


@mixes_points(Q, (100, 40, 0.15))
def polydisperse_spheres(q, scale, mean, spread):
    radii, z = np.linspace(0.3 * mean, 2 * mean, 41), 1 / spread**2 - 1
    schulz = np.exp((z + 1) * np.log((z + 1) / mean) + z * np.log(radii) - (z + 1) * radii / mean - gammaln(z + 1))
    qr = q[:, np.newaxis] * radii
    form = (3 * (np.sin(qr) - qr * np.cos(qr)) / qr**3) ** 2
    intensity = simpson(form * schulz * radii**6, x=radii, axis=1)
    return scale * intensity / intensity[0]


@solves(Q[::4], (10, 20, 120))
def cylinders(q, scale, radius, length):
    def integrand(angle, q):
        across = q * radius * np.sin(angle)
        return (2 * j1(across) / across * np.sinc(q * length * np.cos(angle) / (2 * np.pi))) ** 2 * np.sin(angle)

    return scale * np.array([quad(integrand, 0, np.pi / 2, args=(each,))[0] for each in q])


@pointwise(np.linspace(0.02, 0.25, 100), (80, 3.5, 4), start=(78, 3.3, 3.5))
def reflectivity_of_a_film(q, thickness, density, roughness):
    k = [np.sqrt((q / 2) ** 2 - 4e-6 * np.pi * rho + 0j) for rho in (0, density, 2.07)]
    r = 0
    for j in (1, 0):
        fresnel = (k[j] - k[j + 1]) / (k[j] + k[j + 1]) * np.exp(-2 * k[j] * k[j + 1] * roughness**2)
        below = r * np.exp(2j * k[j + 1] * thickness)
        r = (fresnel + below) / (1 + fresnel * below)
    return np.log10(np.abs(r) ** 2)
