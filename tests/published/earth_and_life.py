"""Growth, epidemics, hydrology and soils."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import integrate, stats
from scipy.special import exp1, k0, kv

from .cases import mixes_points, ode, pointwise

DAYS = np.arange(60.0)
RAIN = np.random.default_rng(2).exponential(6, 60) * (np.random.default_rng(3).random(60) < 0.3)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


@pointwise(np.linspace(0, 24, 49), (3, 9, 0.9, 4))
def baranyi(t, y0, ymax, mu, lag):
    assert mu > 0, "the rate of growth must be positive"
    a = t + np.log(np.exp(-mu * t) + np.exp(-mu * lag) - np.exp(-mu * (t + lag))) / mu
    return y0 + mu * a - np.log1p(np.expm1(mu * a) / np.exp(ymax - y0))


@pointwise(DAYS, (100, 0.2, 25, 0.6))
def richards(t, capacity, rate, middle, nu):
    if abs(nu) < 1e-8:
        return capacity * np.exp(-np.exp(-rate * (t - middle)))
    base = 1 + nu * np.exp(-rate * (t - middle))
    return capacity * np.sign(base) * np.abs(base) ** (-1 / nu)


@pointwise(np.linspace(2, 48, 47), (1.1, 6.5, 36, 44.5), start=(1, 6, 35.5, 44.8))
def cardinal_temperatures(temperature, best, low, optimum, high):
    def rate(t):
        if not low < t < high:
            return 0.0
        shape = (optimum - low) * (t - optimum) - (optimum - high) * (optimum + low - 2 * t)
        return best * (t - high) * (t - low) ** 2 / ((optimum - low) * shape)

    return np.array(list(map(rate, temperature)))


@ode(DAYS, (0.45, 0.15))
def epidemic(t, beta, gamma):
    def sir(y, t):
        s, i, _ = y
        return -beta * s * i / 1000, beta * s * i / 1000 - gamma * i, gamma * i

    return integrate.odeint(sir, (999, 1, 0), t, **TIGHT)[:, 1]


@ode(np.linspace(0, 14, 29), (0.5, 2, 0.45))
def monod_batch(t, mu, ks, biomass_yield):
    def rates(t, y, mu, ks):
        growth = mu * y[1] / (ks + y[1]) * y[0]
        return np.array([growth, -growth / biomass_yield])

    solution = integrate.solve_ivp(rates, [t.min(), t.max()], [0.1, 10], args=(mu, ks), dense_output=True, **TIGHT)
    return solution.sol(t)[0]


@ode(np.linspace(0, 12, 37), (1.0, 0.1, 1.4), start=(1.03, 0.105, 1.35))
def predators_and_prey(t, birth, predation, death):
    def rates(t, z):
        prey, predators = z
        return [prey * (birth - predation * predators), predators * (0.075 * prey - death)]

    solution = integrate.solve_ivp(rates, (t[0], t[-1]), (10, 5), method="DOP853", t_eval=t, **TIGHT)
    if not solution.success:
        raise RuntimeError(solution.message)
    return solution.y.flatten()


@mixes_points(DAYS, (0.03, 3, 4))
def deaths_after_cases(t, fatality, shape, scale):
    cases = 1000 * np.exp(-(((t - 18) / 7) ** 2))
    delay = np.diff(stats.gamma.cdf(np.arange(len(t) + 1), shape, scale=scale))
    return fatality * np.convolve(cases, delay)[: len(t)]


def theis(t, transmissivity, storage, *, rate, distance):
    return rate / (4 * np.pi * transmissivity) * exp1(distance**2 * storage / (4 * transmissivity * t))


pointwise(np.geomspace(1e-3, 2, 30), (450, 2e-4), name="theis")(partial(theis, rate=800, distance=30))


@pointwise(np.geomspace(2, 600, 20), (400, 250))
def leaky_aquifer(r, transmissivity, leakage):
    return 800 / (2 * np.pi * transmissivity) * k0(r / leakage)


@pointwise(np.linspace(0.1, 10, 40), (2, 2.5, 0.2))
def matern_variogram(h, sill, length, nugget, nu=1.3):
    from math import gamma

    u = np.sqrt(2 * nu) * h / length
    return nugget + sill * (1 - 2 ** (1 - nu) / gamma(nu) * u**nu * kv(nu, u))


@dataclass
class Soil:
    residual: float
    saturated: float
    alpha: float
    n: float

    @property
    def m(self):
        return 1 - 1 / self.n

    def water(self, head):
        return self.residual + (self.saturated - self.residual) * (1 + np.abs(self.alpha * head) ** self.n) ** -self.m


@pointwise(np.geomspace(1, 15000, 25), (0.07, 0.43, 0.036, 1.56), bounds=([0, 0.2, 0, 1.01], [0.2, 1, 1, 5]))
def van_genuchten(head, *p):
    return Soil(*p).water(head)


@pointwise(np.linspace(0.25, 20, 50), (2.1, 7))
def wind_speeds(v, k, c):
    return stats.weibull_min(k, 0, c).pdf(v)


@pointwise(np.geomspace(0.01, 10, 40), (0.6, 0.7, 0.2, 0.4, 2.5))
def two_modes_of_grain_size(d, share, s1, median1, s2, median2):
    return d * (share * stats.lognorm.pdf(d, s1, 0, median1) + (1 - share) * stats.lognorm.pdf(d, s2, 0, median2))


@mixes_points(DAYS, (0.6, 2.5, 1.8))
def nash_cascade(t, runoff, n, k):
    response = stats.gamma(a=n, scale=k).pdf(t + 0.5)
    return np.array([runoff * np.dot(RAIN[: i + 1], response[i::-1]) for i in range(len(t))])


@mixes_points(RAIN, (12, 0.25, 0.05))
def bucket(rain, capacity, quick, slow):
    store, flow = 0.0, np.zeros_like(rain)
    for day, fall in enumerate(rain):
        store += fall
        flow[day] = slow * store
        if store > capacity:
            flow[day] += quick * (store - capacity)
        store -= flow[day]
    return flow
