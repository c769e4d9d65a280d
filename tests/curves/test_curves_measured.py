"""Public data, with the models that their authors describe, compiled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d

import manyfit as mf

pytestmark = pytest.mark.slow_on_pocl


def fitted(*args, **options):
    fit = mf.curve_fit(*args, **options)
    assert fit.compiled
    return fit


@pytest.mark.parametrize(
    ("loss", "lifetimes"),
    [("linear", (1.0056, 3.8869)), pytest.param("poisson", (1.532, 4.193), marks=pytest.mark.slow)],
)
def test_a_measured_decay_of_4096_channels(device, reference_data, loss, lifetimes):
    decay, irf = (
        np.loadtxt(reference_data / "lifetime" / name, skiprows=10)[:, 1] for name in ("Atto550_DNA.txt", "irf.txt")
    )

    def model(channel, a1, tau1, a2, tau2, shift, background):
        t, response = channel * 0.02743484, np.interp(channel - shift, channel, irf / irf.sum())
        return np.convolve(response, a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2))[: len(t)] + background

    bounds = {"background": (0, np.inf)} if loss == "poisson" else None
    fit = fitted(model, np.arange(4096), decay, (5000, 1, 5000, 4, 2, 1), loss=loss, bounds=bounds, device=device)
    assert fit.success
    assert_allclose((fit["tau1"], fit["tau2"]), lifetimes, atol=1e-4 if loss == "linear" else 1e-3)
    assert loss == "poisson" or abs(fit["shift"] - 4.126) < 1e-3


def phantom(reference_data, name, *curves):
    table = pd.read_csv(reference_data / "dce" / name)
    return table, *(np.array([cell.split() for cell in table[column]], float) for column in curves)


def with_washout(t, inflow, rate):
    """By the trapezoid rule."""
    total = np.zeros(len(t))
    for i in range(1, len(t)):
        dt = t[i] - t[i - 1]
        total[i] = np.exp(-rate * dt) * (total[i - 1] + dt / 2 * inflow[i - 1]) + dt / 2 * inflow[i]
    return total


def assert_within_osipis_limits(fit, table, **columns):
    limits = {"ktrans": (0.005, 0.1), "ps": (0.005, 0.1), "ve": (0.05, 0), "vp": (0.025, 0), "fp": (5, 0.1)}
    for name, column in columns.items():
        assert_allclose(fit[name], table[column], atol=limits[name][0], rtol=limits[name][1])


def test_extended_tofts_with_an_input_for_each_curve(device, reference_data):
    table, t, tissue, plasma = phantom(reference_data, "dce_DRO_data_extended_tofts.csv", "t", "C", "ca")

    def tofts(x, ktrans, ve, vp):
        t, cp = x
        return vp * cp + ktrans * with_washout(t, cp, ktrans / ve)

    fit = fitted(tofts, (t / 60, plasma), tissue, (0.1, 0.2, 0.02), bounds=(0, 5), device=device)
    assert fit.success.all()
    assert_within_osipis_limits(fit, table, ktrans="Ktrans", ve="ve", vp="vp")


@pytest.mark.slow
def test_patlak_with_a_fitted_delay(device, reference_data):
    table, t, tissue, plasma = phantom(reference_data, "patlak_sd_0.02_delay_5.csv", "t", "C_t", "cp_aif")

    def patlak(t, vp, ps, delay):
        c = np.interp(t - delay, t, plasma[0])
        return vp * c + ps * cumulative_trapezoid(c, t / 60, initial=0)

    fit = fitted(patlak, t[0], tissue, (0.1, 0.05, 2), device=device)
    assert fit.success.all()
    assert_within_osipis_limits(fit, table, vp="vp", ps="ps")
    assert_allclose(fit["delay"], 5, atol=0.5)


@pytest.mark.slow
def test_two_compartment_exchange(device, reference_data):
    table, t, tissue, plasma = phantom(reference_data, "2cxm_sd_0.001_delay_0.csv", "t", "C_t", "cp_aif")

    def exchange(t, vp, ve, fp, ps):
        whole, outside, inside = (vp + ve) / (fp / 100), ve / ps, vp / (fp / 100)
        root = np.sqrt((whole + outside) ** 2 - 4 * outside * inside)
        slow, fast = (whole + outside + root) / 2, (whole + outside - root) / 2
        share = fp / 100 * (whole - fast) / (slow - fast)
        return share * with_washout(t, plasma[0], 1 / slow) + (fp / 100 - share) * with_washout(t, plasma[0], 1 / fast)

    fit = fitted(exchange, t[0] / 60, tissue, (0.05, 0.2, 20, 0.1), bounds=(1e-4, [1, 1, 200, 5]), device=device)
    assert fit.success.all()
    assert_within_osipis_limits(fit, table, vp="vp", ve="ve", fp="fp", ps="ps")


@pytest.mark.slow
def test_the_gold_doublet(device, reference_data):
    energy, counts = np.loadtxt(reference_data / "xps" / "clean_Au_4f.csv", delimiter=",").T

    def doublet(e, area, centre, split, ratio, width, alpha, blur, level, step):
        def line(u):
            return np.cos(np.pi * alpha / 2 + (1 - alpha) * np.arctan(u / width)) / (width**2 + u**2) ** (
                (1 - alpha) / 2
            )

        peaks = area * (line(e - centre) + ratio * line(e - centre + split))
        smooth = gaussian_filter1d(peaks, blur / (e[1] - e[0]), mode="nearest", truncate=8)
        return smooth + level + step * np.cumsum((counts - counts[-1])[::-1])[::-1]

    start = (1e4, 92.3, 3.67, 0.75, 0.15, 0.02, 0.15, 3000, 0.002)
    fit = fitted(doublet, energy, counts, start, sigma=np.sqrt(counts), device=device)
    assert fit.success
    assert_allclose((fit["centre"], fit["split"]), (92.350, 3.672), atol=1e-3)
    assert_allclose(fit.chi2, 4743, atol=1)
