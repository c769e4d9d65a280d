"""Chemical and enzyme kinetics, binding, pharmacokinetics and dose-response."""

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.integrate import cumulative_trapezoid, odeint, solve_ivp
from scipy.special import expi, lambertw
from scipy.stats import lognorm, weibull_min

from .cases import mixes_points, ode, pointwise, solves

HOURS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24])
SECONDS = np.linspace(0, 100, 41)
DOSES = np.logspace(-3, 2, 16)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


@pointwise(HOURS, (1.2, 0.15, 30))
def oral_dose(t, ka, ke, volume, dose=500):
    if np.isclose(ka, ke):
        return dose / volume * ka * t * np.exp(-ka * t)
    return dose * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))


@pointwise(np.linspace(0.5, 48, 40), (4, 30))
def repeated_infusions(t, clearance, volume):
    k, total = clearance / volume, np.zeros_like(t, dtype=float)
    for start in range(0, 48, 12):
        during, after = np.clip(t - start, 0, 2), np.maximum(t - start - 2, 0)
        total += 100 / clearance * (1 - np.exp(-k * during)) * np.exp(-k * after)
    return total


@pointwise(SECONDS, (2.0, 30))
def progress_curve(t, vmax, km, s0=100):
    return s0 - km * lambertw(s0 / km * np.exp((s0 - vmax * t) / km)).real


ASSAY = pd.DataFrame({"substrate": np.tile([1, 2, 5, 10, 20, 50.0], 3), "inhibitor": np.repeat([0, 5, 20.0], 6)})


@pointwise(ASSAY, (12, 4, 6))
def competitive_inhibition(table, vmax, km, ki):
    return vmax * table["substrate"] / (km * (1 + table.inhibitor / ki) + table["substrate"])


@pointwise(pd.Series(DOSES, index=np.arange(16)[::-1]), (5, 95, 0.4, 1.3))
def four_parameter_logistic(dose, bottom, top, ec50, hill):
    with np.errstate(over="ignore"):
        return bottom + (top - bottom) / (1 + 10 ** (hill * (np.log10(ec50) - np.log10(dose.to_numpy()))))


@pointwise(DOSES, (0.5, 1.2, 0.05))
def probit_mortality(dose, ld50, spread, natural):
    return natural + (1 - natural) * lognorm(spread, scale=ld50).cdf(dose)


@pointwise(HOURS, (98, 1.4, 5))
def dissolution(t, plateau, shape, scale):
    return plateau * weibull_min.cdf(t, c=shape, scale=scale)


@pointwise(list(np.linspace(0, 20, 15)), (1.5, 0.25))
def tight_binding(ligand, kd, signal):
    ligand = np.atleast_1d(np.array(ligand, dtype=np.float64))
    b = 5.0 + ligand + kd
    return signal * (b - np.sqrt(b**2 - 20.0 * ligand)) / 10.0


@pointwise(np.linspace(0, 300, 61), (0.02, 0.008, 120))
def sensorgram(t, on, off, capacity):
    def association(t):
        return capacity * on / (on + off) * (1 - np.exp(-(on + off) * t))

    return np.piecewise(t, [t < 150], [association, lambda t: association(150) * np.exp(-off * (t - 150))])


@pointwise(np.linspace(500, 700, 60), (23, 15), start=(22.5, 14.7))
def mass_loss_under_a_ramp(temperature, log_rate, barrier):
    u = 1000 * barrier / temperature
    return np.exp(-np.exp(log_rate) * temperature * (np.exp(-u) + u * expi(-u)) / 10)


@mixes_points(np.linspace(350, 520, 86), (1.0, 24, 50), start=(0.99, 23.8, 45))
def glow_curve(temperature, depth, log_frequency, trapped):
    rate = np.exp(log_frequency - depth / (8.617e-5 * temperature))
    return trapped * rate * np.exp(-cumulative_trapezoid(rate, temperature, initial=0))


@mixes_points(np.arange(1, 21.0), (0.8, -40, 1.05))
def titration_heats(injection, kd, enthalpy, sites):
    ligand, protein = 1.1 * injection, sites * 10
    b = ligand + protein + kd
    return np.diff(enthalpy * (b - np.sqrt(b * b - 4 * ligand * protein)) / 2, prepend=0)


@mixes_points(SECONDS, (0.05, 1.6))
def reaction_by_eulers_steps(t, k, order):
    c = np.empty(len(t))
    c[0] = 1.0
    for i in range(1, len(t)):
        c[i] = max(c[i - 1] - k * c[i - 1] ** order * (t[i] - t[i - 1]), 0)
    return c


@mixes_points(SECONDS, (0.1, 0.03))
def intermediate_by_eigenvectors(t, k1, k2):
    rates, vectors = np.linalg.eig(np.array([[-k1, 0.01], [k1, -k2 - 0.01]]))
    weights = np.linalg.solve(vectors, [1, 0])
    return (vectors @ (weights[:, None] * np.exp(np.outer(rates, t))))[1].real - np.exp(-k1 * t[-1])


@solves(np.linspace(0.5, 30, 15), (1.5, 9))
def two_binding_sites(total, k1, k2):
    def balance(free, added):
        return free + 5 * free / (k1 + free) + 5 * free / (k2 + free) - added

    return [added - optimize.brentq(balance, 0, added, args=(added,), xtol=1e-14) for added in total]


def consecutive(y, t, k1, k2):
    a, b, _ = y
    return [-k1 * a, k1 * a - k2 * b, k2 * b]


@ode(SECONDS, (0.1, 0.03))
def three_species(t, k1, k2):
    return odeint(consecutive, [1, 0, 0], t, args=(k1, k2), **TIGHT).ravel()


@ode(HOURS, (1.1, 2.5, 4))
def saturable_elimination(t, ka, vmax, km):
    def rates(_, y):
        return [-ka * y[0], ka * y[0] - vmax * y[1] / (km + y[1])]

    return solve_ivp(rates, (0, t[-1]), [20, 0], t_eval=t, method="LSODA", **TIGHT).y[1]


@ode(HOURS, (0.4, 3, 80))
def indirect_response(t, kout, ic50, baseline):
    def turnover(r, time):
        drug = 20 * np.exp(-0.3 * time)
        return kout * (baseline * (1 - drug / (ic50 + drug)) - r)

    return odeint(turnover, baseline, np.insert(t, 0, 0), **TIGHT)[1:, 0]
