"""Ways to mix a curve's points, each as a model of three parameters for an x of any length from 18 on."""

import math

import numpy as np
import scipy.fft
import scipy.linalg
from scipy import integrate, interpolate, ndimage, optimize, signal, special

TRUTH = (1.7, 0.8, 0.35)
CONSTRUCTS = {}
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def times(count, *, even=True):
    steps = np.linspace(0.1, 4, count)
    return steps if even else steps + 0.4 * (steps[1] - steps[0]) * np.sin(7.0 * np.arange(count)) + 0.02 * steps**2


def construct(function):
    assert function.__name__ not in CONSTRUCTS
    CONSTRUCTS[function.__name__] = function
    return function


def variants(name, options):
    """One construct for each option, which its function takes first."""

    def note(function):
        for option in options:
            label = "-".join(
                str(getattr(each, "__name__", each)) for each in (option if isinstance(option, tuple) else [option])
            )
            CONSTRUCTS[f"{name}-{label}"] = lambda t, a, b, c, option=option: function(option, t, a, b, c)
        return function

    return note


def bump(t, a, b, c):
    return a / (1 + ((t - 2 * b) / (1 + c)) ** 2) + c * t


def response(t):
    return np.exp(-(((t - 0.7) / 0.3) ** 2)) + 0.01


# Moves


@construct
def slices_and_joins(t, a, b, c):
    y = bump(t, a, b, c)
    return np.concatenate([y[3:] - 0.5 * y[:-3], y[::-1][:2], [y[4] / y.sum()]]) + np.r_[y[1::2], y[::2]]


@construct
def runs_and_columns(t, a, b, c):
    y, lags = bump(t, a, b, c), np.arange(0.5, stop=9 * b, step=0.5, dtype=float)
    joined = np.r_[a, 1:4, b:c:3j, [c, 2], y[9:]] + np.c_[y, t, b * t] @ [1, c, a]
    return joined + np.exp(-lags / a).sum() + np.arange(stop=4 * a, step=2).sum() * c


@construct
def differences(t, a, b, c):
    y = bump(t, a, b, c)
    return (
        np.diff(y, prepend=y.mean())
        + np.gradient(y, t, edge_order=2)
        + np.append(np.diff(y, 2), [0, c])
        + np.gradient(y)
    )


@variants("pad", ["constant", "edge", "wrap", "reflect", "symmetric"])
def _(mode, t, a, b, c):
    y = np.pad(bump(t, a, b, c), (5, 3), mode)
    return y[:-8] + 2 * y[8:] + y.max()


@construct
def views_and_changes_in_place(t, a, b, c):
    y = bump(t, a, b, c)
    tail, grid = y[2:], y[:12].reshape(3, 4)
    tail *= b
    y[1:] += y[:-1].copy()
    grid.T[1, ::2] = c
    y[[0, 15]] -= tail[3]
    return y / y[:5].sum()


@construct
def indices_from_parameters(t, a, b, c):
    y, whole = bump(t, a, b, c), int(np.floor(4 * b))
    shifted = np.zeros_like(t)
    shifted[whole:] = y[: len(t) - whole]
    return shifted + np.roll(y, whole) + y[np.clip(np.arange(len(t)) + whole, 0, len(t) - 1)] + y[np.searchsorted(t, a)]


@construct
def a_short_array_of_parameters(t, a, b, c):
    weights = np.array([1.0, 0.0, 2.0])
    weights[1] = a
    terms = np.exp(-np.outer(t, np.sort([c, b, a])))
    return np.cumsum(terms @ weights) + np.tile(terms[:3, 0], len(t))[: len(t)]


# Sums and matrices


@construct
def summaries(t, a, b, c):
    y = bump(t, a, b, c)
    return (
        y / np.trapezoid(y, t)
        + y.std()
        - y.min() * np.ptp(y)
        + np.average(t, weights=y)
        + t[np.argmax(y)] * b
        + np.linalg.norm(y)
    )


@construct
def sums_under_masks(t, a, b, c):
    y = bump(t, a, b, c)
    return y - y[y > 1.3].sum() + y[t > 2].mean() + np.prod(1 + y / 50) + special.logsumexp(y)


@construct
def simpsons_rule(t, a, b, c):
    y = bump(t, a, b, c)
    return (
        y * integrate.simpson(y, x=t)
        + integrate.simpson(y[1:], x=b * t[1:])
        + integrate.cumulative_simpson(y, x=t, initial=0)
    )


@construct
def a_constant_matrix(t, a, b, c):
    matrix = np.cos(np.outer(t, t)) / len(t)
    return matrix @ bump(t, a, b, c) + np.exp(-b * t).dot(matrix) + matrix.dot(np.sin(c * t))


@construct
def quadrature_by_broadcasting(t, a, b, c):
    rates = np.linspace(0.1, 3, 37)
    weights = np.exp(-(((rates - b) / c) ** 2))
    return a * np.trapezoid(weights * np.exp(-t[:, None] * rates), rates, axis=1) / weights.sum()


@construct
def small_matrices(t, a, b, c):
    rates = np.array([[-a, c, 0], [a, -b - c, 0.1], [0, b, -0.1]])
    steady = np.linalg.solve(rates - np.eye(3), [1, 0, 0]) + np.linalg.matrix_power(rates, 3)[0] / 50
    return np.array([(scipy.linalg.expm(rates * time) @ [1, 0, 0])[1] for time in t]) + steady[2]


@construct
def linear_filters(t, a, b, c):
    y = bump(t, a, b, c)
    return signal.savgol_filter(y, 7, 2) + signal.filtfilt([0.2, 0.2], [1, -0.6], y) + ndimage.uniform_filter1d(y, 4)


# Recurrences


@construct
def running_totals(t, a, b, c):
    y = bump(t, a, b, c)
    both = np.cumsum(np.vstack([y, y * y]), axis=1)
    return (
        both[0]
        - both[1, ::-1]
        + integrate.cumulative_trapezoid(y, t, initial=0)
        + np.cumprod(1 - y / 40)
        + np.maximum.accumulate(y)
    )


@construct
def a_recursive_filter(t, a, b, c):
    y, last = signal.lfilter([a, 0.3], [1.1, -b, c], response(t), zi=[c, 0.0])
    return y + last[0] + signal.lfilter([1, c, b, 0.1, 0.2, 0.3, 0.4, 0.5], 2, y)


@construct
def one_turn_back(t, a, b, c):
    y = np.zeros(len(t))
    for i in range(1, len(t)):
        y[i] = y[i - 1] * np.exp(-b * (t[i] - t[i - 1])) + a * response(t)[i]
    return y + c * t


@construct
def three_turns_back_and_a_first_turn(t, a, b, c):
    y = np.empty_like(t)
    for i, time in enumerate(t):
        if i < 3:
            y[i] = a * time
            continue
        y[i] = 0.5 * b * y[i - 1] + c * math.sin(y[i - 3]) + y[0]
    return y


@construct
def backwards(t, a, b, c):
    y = bump(t, a, b, c)
    for i in reversed(range(len(t) - 1)):
        y[i] += b * y[i + 1] / 2
    for i in range(len(t) - 2, 0, -2):
        y[i] *= y[i - 1]
    return y


@construct
def lists_that_grow(t, a, b, c):
    levels, flows, state = [a], [], (0.0, b)
    for earlier, later in zip(t[:-1], t[1:], strict=True):  # noqa: RUF007 (as people write it)
        state = state[0] + (later - earlier) * state[1], state[1] - (later - earlier) * c * levels[-1]
        levels.append(levels[-1] + state[0] * (later - earlier))
        flows.append([state[0], state[1]])
    return np.array(levels) + np.array([0.0] + [row[1] for row in flows]) + np.asarray(flows)[-1, 0]


@construct
def rows_of_states(t, a, b, c):
    def rates(y):
        return np.array([-b * y[0] * y[1], b * y[0] * y[1] - c * y[1]])

    y = np.zeros((len(t), 2))
    y[0] = a, 0.1
    for i in range(len(t) - 1):
        h = t[i + 1] - t[i]
        y[i + 1] = y[i] + h * rates(y[i] + h / 2 * rates(y[i]))
    return y[:, 1]


@construct
def columns_of_states_and_inner_steps(t, a, b, c):
    y = np.ones((2, len(t)))
    for i in range(1, len(t)):
        u, v = y[:, i - 1]
        for _ in range(20):
            u, v = u + 0.01 * (a - u * v), v + 0.01 * (b * u - c * v)
        y[0, i], y[1, i] = u, v
    return y.sum(0)


@construct
def a_double_loop(t, a, b, c):
    y, h = np.zeros(len(t)), response(t)
    for i in range(len(t)):
        for j in range(i + 1):
            y[i] += h[j] * np.exp(-b * (t[i] - t[j]) ** 2)
    return a * y + c


@construct
def a_scattering_loop(t, a, b, c):
    y, decay = np.zeros(len(t)), bump(t, a, b, c)
    for i, weight in enumerate(response(t)):
        y[i:] += weight * decay[: len(t) - i]
    return y


@construct
def all_turns_back(t, a, b, c):
    y, memory = np.zeros(len(t)), np.exp(-b * t**2)
    y[0] = a
    for i in range(1, len(t)):
        y[i] = a - c * np.dot(y[:i], memory[i:0:-1]) / 4
    return y


@construct
def a_field_that_diffuses(t, a, b, c):
    u = a * response(t)
    for _ in range(30):
        u[1:-1] = u[1:-1] + 0.3 * b * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.02 * c * u[1:-1] ** 2
    return u


@construct
def a_field_and_its_history(t, a, b, c):
    u = np.zeros((len(t), 19))
    u[:, 0] = a
    for i in range(len(t) - 1):
        for j in range(1, 18):
            u[i + 1, j] = u[i, j] + 0.4 * b * (u[i, j - 1] - 2 * u[i, j] + u[i, j + 1]) + 0.01 * c
    return u[:, 2]


@construct
def a_loop_that_breaks(t, a, b, c):
    y, level = np.full(len(t), c), a
    for i in range(len(t)):
        level *= np.exp(-b * 3.9 / len(t))
        if level < 0.3:
            break
        y[i] = level
    else:
        y += 1
    return y


def _fixed_point(start, b, c):
    for _ in range(100):
        following = start - c * np.sin(start) * b
        if abs(following - start) < 1e-14:
            return following
        start = (start + np.cos(b * start)) / 2
        if abs(start - np.cos(b * start)) < 1e-13:
            return start + c
    raise RuntimeError("no fixed point")


@construct
def loops_that_return_or_end(t, a, b, c):
    y = []
    for time in t:
        root = 1.0
        while abs(root * root - a * time) > 1e-13:
            root = (root + a * time / root) / 2
        y.append(root)
    return np.array(y) + _fixed_point(0.5, b, c)


class _Tank:
    def __init__(self, level, loss):
        self.level, self.loss = level, loss

    def step(self, inflow):
        self.level += inflow - self.loss * max(self.level, 0) ** 0.5
        return self.level


@construct
def an_object_with_a_state(t, a, b, c):
    tank, books, y = _Tank(a, b / 8), {"total": c}, [0.0] * len(t)
    for i, inflow in enumerate(response(t)):
        books["total"] += tank.step(inflow) / 9
        y[i] = books["total"]
    return y


@construct
def a_complex_recurrence(t, a, b, c):
    z, y = a, np.zeros(len(t), complex)
    for i in range(len(t)):
        z = z * np.exp(-0.05 * c + 0.3j * b)
        y[i] = z
    return y.real + 2 * np.cumsum(y).imag


@construct
def a_series_of_many_terms(t, a, b, c):
    total = 0
    for n in range(1, 41):
        total += np.exp(-n * n * b * t / 9) / n**2
    return a * total / total.sum() + c * sum(np.cos(k * b * t) / k**2 for k in range(1, 30))


@construct
def runge_kutta_in_place(t, a, b, c):
    def rates(y):
        healthy, ill, _ = y
        return np.asarray([-b * healthy * ill, b * healthy * ill - c * ill, c * ill])

    y, states = np.array([a, 0.1, 0]), np.empty((len(t), 3))
    states[0] = y
    for i, h in enumerate(np.diff(t), 1):
        k1 = rates(y)
        k2 = rates(y + h / 2 * k1)
        k3 = rates(y + h / 2 * k2)
        y += h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(y + h * k3))
        states[i] = y
    return states[:, 1]


@construct
def a_short_loop_of_costly_turns(t, a, b, c):
    """The echoes of an extended phase graph."""
    graph, echoes = np.zeros((3, 25), complex), np.zeros(12)
    graph[0, 0] = graph[1, 0] = 1
    cosine, sine, turned = np.cos(a / 2) ** 2, np.sin(a / 2) ** 2, 1j * np.sin(a)
    pulse = np.array([[cosine, sine, -turned], [sine, cosine, turned], [-turned / 2, turned / 2, np.cos(a)]])

    def dephased(graph):
        graph = np.diag(np.exp([-c / 9, -c / 9, -c / 50])) @ graph
        graph[0], graph[1] = np.roll(graph[0], 1), np.roll(graph[1], -1)
        graph[1, -1] = 0
        graph[0, 0] = np.conj(graph[1, 0])
        return graph

    for i in range(12):
        graph = dephased(pulse @ dephased(graph))
        echoes[i] = abs(graph[0, 0])
    return b * np.interp(t, np.linspace(0, 4.5, 12), echoes)


@construct
def keys_that_are_turns(t, a, b, c):
    doses, pairs, rests = {0: 2.0, 7: a, 290.0: 1, "unit": "mg"}, {(3, 1): (b, 2.0), (4, 1): (c, a)}, {5, 11, None}
    level, levels = 0.0, np.zeros(300)
    for i in range(300):  # too many to write out
        if i in doses:
            level += doses[i]
        if i not in rests and i not in range(40, 20, -3):
            level *= 1 - c / 20
        first, second = pairs.get((i % 9, i % 2), (0, 0))
        levels[i] = level + first * second + b * (i in [2, 60]) + (i in np.array([8, 70])) + ("unit" in doses)
    return np.interp(t, np.linspace(0, 4.5, 300), np.cumsum(levels) / 100)


@construct
def special_functions_of_a_fixed_order(t, a, b, c):
    y = np.ones(len(t))
    for i in range(1, len(t)):
        y[i] = special.lambertw(a * y[i - 1]).real + special.jv(2, b * t[i]) + special.kve(1, c + y[i - 1]) / 9
    return y + special.lambertw(-c / (1 + y), -1).real + special.iv(2.5, y)


# Convolutions


@variants("convolve", [(mode, taps) for mode in ("full", "same", "valid") for taps in (4, 11, 12)])
def _(option, t, a, b, c):
    y, kernel = bump(t, a, b, c), np.exp(-b * np.arange(option[1]) ** 2 / 30)
    ways = (
        np.convolve(y, kernel, option[0]),
        np.convolve(kernel, y, option[0]),
        signal.fftconvolve(y, kernel, option[0]),
        np.correlate(y, kernel, option[0]),
        np.correlate(kernel, y, option[0]),
        signal.correlate(y, kernel, option[0]),
    )
    return sum((k + 1) * np.resize(each, len(t)) for k, each in enumerate(ways))


@variants("exponentials", ["causal", "same", "full", "short", "shifted", "wrapped", "padded", "power"])
def _(way, t, a, b, c):
    n, h = len(t), np.interp(t - c / 4, t, response(t)) if way == "shifted" else response(t)
    decay = (
        (c / 2) ** t + a * (1 - np.exp(-b * t)) if way == "power" else a * np.exp(-t / b) + c * np.exp(-(t - 0.3) * a)
    )
    if way in ("wrapped", "padded"):
        size = n if way == "wrapped" else 2 * n
        return np.fft.irfft(np.fft.rfft(decay, size) * np.fft.rfft(h, size), size)[:n]
    found = np.convolve(h[:9] if way == "short" else h, decay, "same" if way in ("same", "short") else "full")
    return found[:n] + (found[-n:] if way == "full" else 0)


@variants("ndimage", ["reflect", "mirror", "nearest", "wrap", "constant"])
def _(mode, t, a, b, c):
    y, kernel = bump(t, a, b, c), np.arange(1.0, 9) ** c
    filtered = ndimage.convolve1d(y, kernel, mode=mode, origin=1, cval=b) + 2 * ndimage.correlate1d(
        y, kernel[:7], mode=mode, origin=-2
    )
    return (
        filtered + ndimage.gaussian_filter1d(y, 1.3, order=1, mode=mode) + ndimage.gaussian_filter(y, 2 * b, mode=mode)
    )


@construct
def a_kernel_as_long_as_its_width_needs(t, a, b, c):
    reach = int(np.ceil(6 * b))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (2 * b)) ** 2)
    return np.convolve(np.pad(bump(t, a, b, c), reach, mode="edge"), kernel / kernel.sum(), "valid")


@construct
def convolutions_of_images(t, a, b, c):
    image, kernel = np.outer(bump(t, a, b, c), np.arange(1.0, 6) ** b), np.arange(12.0).reshape(4, 3) ** c
    ways = (
        signal.convolve2d(image, kernel, "same", "symm"),
        signal.fftconvolve(image, kernel, "same"),
        ndimage.convolve(image, kernel),
        ndimage.gaussian_filter(image, 0.8),
    )
    return sum((k + 1) * each[:, k] for k, each in enumerate(ways))


@construct
def a_product_of_fitted_spectra(t, a, b, c):
    y, kernel = bump(t, a, b, c), np.exp(-c * t**2)
    return (
        scipy.fft.ifft(scipy.fft.fft(y) * scipy.fft.fft(kernel) * b).real
        + np.fft.ifft(np.fft.fft(y) / (1 + 9j * np.fft.fftfreq(len(t)))).imag
    )


@construct
def a_spectrum_with_a_fitted_factor(t, a, b, c):
    frequencies = np.fft.rfftfreq(len(t))
    return np.fft.irfft(np.fft.rfft(bump(t, a, b, c)) * np.exp(-9 * (c + 1j * b) * frequencies), len(t)) + abs(
        np.fft.fftshift(np.fft.fft(np.exp(-b * t)))
    )


# Interpolation


@construct
def fitted_values_and_knots(t, a, b, c):
    y = bump(t, a, b, c)
    return np.interp(t * b + c, t, y) + np.interp(t, t * a - c, y, left=0.2, right=b) + np.interp(t[::-1] / 2, t, y)


@variants("interp1d", ["linear", "cubic", "quadratic", "nearest", "previous", "next"])
def _(kind, t, a, b, c):
    table = interpolate.interp1d(t[::-1], response(t), kind, bounds_error=False, fill_value=(0.1, 0.2))
    own = interpolate.interp1d(t, bump(t, a, b, c), kind, fill_value="extrapolate")
    return a * table(t * b - c) + own(t * 0.987 + 0.021)


_KNOTS = times(23, even=False)
_SPLINES = {
    "cubic": interpolate.CubicSpline(_KNOTS, response(_KNOTS)),
    "periodic": interpolate.CubicSpline(np.linspace(0, 2, 9), np.r_[np.arange(8.0) ** 0.5, 0], bc_type="periodic"),
    "pchip": interpolate.PchipInterpolator(_KNOTS, response(_KNOTS)),
    "bspline": interpolate.make_interp_spline(_KNOTS, response(_KNOTS), k=5),
    "smoothing": interpolate.UnivariateSpline(_KNOTS, response(_KNOTS), s=1e-3, ext=3),
}


@variants("spline", list(_SPLINES))
def _(kind, t, a, b, c):
    return a * _SPLINES[kind](t * b - c) + _SPLINES[kind](t * c, 1) + _SPLINES[kind].derivative()(t * b / 2)


@construct
def splines_through_fitted_values(t, a, b, c):
    y, knots = bump(t, a, b, c), np.r_[0, 0, 0, 0, 2, 5, 5, 5, 5.0]
    natural = interpolate.CubicSpline(t[::3], y[::3], bc_type="natural")
    by_hand = interpolate.BSpline(knots, [a, b, c, a * b, 1], 3)
    return (
        natural(t * b, 1)
        + by_hand(t)
        + interpolate.splev(t + c, interpolate.splrep(t, y), ext=1)
        + interpolate.CubicSpline(t, y)(t - c)
    )


@construct
def cubics_with_fitted_knots(t, a, b, c):
    y, knots = bump(t, a, b, c), t * b + c * t**2 / 9
    ways = [
        interpolate.CubicSpline(knots, y, bc_type=kind)(t, nu)
        for nu, kind in enumerate(["not-a-knot", "natural", "clamped"])
    ]
    ways += [
        interpolate.PchipInterpolator(knots, y)(t),
        interpolate.interp1d(t - c, response(t), "cubic", fill_value="extrapolate")(t),
    ]
    return sum((k + 1) * each for k, each in enumerate(ways))


_GRID = np.linspace(0, 5, 7), np.array([0, 0.5, 0.7, 1.4, 2, 3.0]), np.linspace(1, -1, 5)
_VALUES = np.random.default_rng(0).random((7, 6, 5))


@variants("grid", ["linear", "nearest", "cubic"])
def _(method, t, a, b, c):
    table = interpolate.RegularGridInterpolator(_GRID, _VALUES, method, bounds_error=False, fill_value=None)
    return a * table((t, b * t / 2, c)) + b * table(np.column_stack([t * b, t * c, np.sin(t)])) + c * t


@construct
def a_bivariate_spline(t, a, b, c):
    surface = interpolate.RectBivariateSpline(*_GRID[:2], _VALUES[..., 0])
    return surface.ev(t * b, c * t) + surface(a, t * b)[0]


_MODES = ["constant", "nearest", "mirror", "reflect", "grid-wrap", "grid-constant"]


@variants("map_coordinates", [(order, mode) for order in (1, 3) for mode in _MODES] + [(0, "nearest"), (2, "mirror")])
def _(option, t, a, b, c):
    settings, (y, x) = {"order": option[0], "mode": option[1], "cval": 0.3}, np.indices((4, 5), float).reshape(2, -1)
    anywhere = ndimage.map_coordinates(_VALUES, [t * a - 1, t * b + c, 3 * np.sin(t) + 1], **settings)
    on_a_grid = ndimage.map_coordinates(_VALUES, [2 * y - b, np.full(20, a), 4 - x + c], **settings)
    shifted = ndimage.shift(bump(t, a, b, c), 3 * c, **settings, prefilter=option[1] != "mirror")
    return anywhere + np.resize(on_a_grid, len(t)) + shifted


# Equations


def _chain(y, t, a, b):
    return [-a * y[0] + np.sin(t) ** 2, a * y[0] - b * y[1] / (0.5 + y[1])]


@construct
def an_ode(t, a, b, c):
    return integrate.odeint(_chain, [1, c], t, args=(a, b), **TIGHT)[:, 1]


@construct
def an_ode_with_fitted_times_and_a_table(t, a, b, c):
    def rates(time, y):
        return a * _SPLINES["bspline"](time / 2 + c) + np.interp(time, _KNOTS, _KNOTS**2) - y * np.array([b, 1])

    return integrate.solve_ivp(rates, (-c, 9), [1, 0], t_eval=t * b, max_step=0.05, **TIGHT).y.sum(0)


@construct
def an_ode_in_pieces(t, a, b, c):
    first = integrate.solve_ivp(lambda t, y: _chain(y, t, a, b), (0, c), [1, 0], **TIGHT)
    second = integrate.solve_ivp(
        lambda t, y: _chain(y, t, a, b if t < 2 else 0.1), (0, 9), first.y[:, -1] + [1, 0], dense_output=True, **TIGHT
    )
    return second.sol(t[::-1])[1]


@construct
def an_ode_for_each_interval(t, a, b, c):
    state, y = np.array([1.0, c]), [c]
    for i in range(1, len(t)):
        state = integrate.odeint(_chain, state, [t[i - 1], t[i]], args=(a, b), **TIGHT)[-1]
        state[0] += 0.05
        y.append(state[1])
    return np.array(y)


@construct
def many_states(t, a, b, c):
    def rates(y, _):
        flows = a * np.diff(y, prepend=1.0)
        return -9 * flows - b * y * y + c

    return integrate.odeint(rates, np.zeros(20), t, **TIGHT)[:, 7]


def robertson(t, a, b, c):
    def rates(_, y):
        slow, fast, middle = 0.04 * a * y[0], 3e7 * b * y[1] ** 2, 3e4 * c * y[1] * y[2]
        return [middle - slow, slow - middle - fast, fast]

    y = integrate.solve_ivp(rates, (0, t[-1]), [1, 0, 0], "LSODA", t, rtol=1e-10, atol=1e-16).y
    return y * np.array([1, 2e4, 1])[:, None]


@construct
def a_stiff_system(t, a, b, c):
    return robertson(10 ** (2 * t - 4), a, b, c).sum(0)


@construct
def roots(t, a, b, c):
    bracketed = [optimize.brentq(lambda x, time=time: x * np.exp(b * x) - a * time, 0, 9, xtol=1e-14) for time in t]
    together = optimize.newton(lambda x: x + c * np.sin(x) - t, t, tol=1e-13)
    pair = optimize.fsolve(lambda v: [v[0] * v[1] - a, v[0] - b * v[1] ** 2], [1, 1], xtol=1e-13)
    return bracketed + together * pair[0] + optimize.fsolve(lambda x: x**3 + b * x - t, np.ones(len(t)), xtol=1e-13)


@construct
def integrals(t, a, b, c):
    up_to = np.vectorize(lambda top: integrate.quad(lambda x: np.exp(-b * x) / np.sqrt(x), 0, top)[0])
    return up_to(a * t) + integrate.quad(lambda x, width: 1 / (1 + (x / width) ** 4), -np.inf, c, args=(b,))[0]


@construct
def an_integral_with_break_points(t, a, b, c):
    def line(x):
        return np.exp(-(((x - 37 - c) / (0.02 * b)) ** 2))

    return a * t * integrate.quad(line, 100, 0, points=[37.2 + c, 120, 36.8 + c], epsabs=1e-13, epsrel=1e-13)[0]


@construct
def a_rate_that_is_guarded(t, a, b, c):
    def rate(h, _):
        return c - (a * h[0] ** b / (1 + h[0]) if h[0] > 0 else 0)

    return integrate.odeint(rate, 2, t, **TIGHT)[:, 0]
