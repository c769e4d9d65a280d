"""Models of x and four parameters, each in one of the habits of NumPy's users. All of them compile."""

import cmath
import copy
import dataclasses
import math
from math import exp

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev, hermite_e, legendre
from numpy.polynomial import polynomial as P
from scipy import special

ANY_X = {}  # these compile for an x that differs between fits too
SHARED_X = {}
CENTRES = np.array([0.5, 1.5, 3.0])
WEIGHTS = np.cos(np.arange(40.0))
NODES, NODE_WEIGHTS = legendre.leggauss(24)
BASIS = np.vander(np.linspace(-1, 1, 40), 4)


def any_x(model):
    ANY_X[model.__name__] = model
    return model


def shared_x(model):
    SHARED_X[model.__name__] = model
    return model


# Branches


@any_x
def guards(x, a, b, c, d):
    if a == 0:
        return np.zeros(len(x))
    if b == 0 or np.isinf(b):
        return a * np.ones_like(x)
    if b == c:
        return a * x * np.exp(-b * x)
    return a * (np.exp(-b * x) - np.exp(-c * x)) / (c - b) + d


@any_x
def chains(x, a, b, c, d):
    if 0 < a <= 1 and not b > c:
        k = a
    elif a > 1 or d:
        k = 1 / a if c > 0 else 2
    else:
        k = 0.3
    return np.sin(k * x) + b + c * d


@any_x
def raises(x, a, b, c, d):
    assert a > -1, f"a is {a:.3g}"
    if b < 0:
        raise ValueError(f"b is {b}")
    if c > 0:
        k = c
    elif c < 0:
        k = -2 * c
    return a * x + b * k + d


@any_x
def penalty(x, a, b, c, d):
    if min(a, b) < 0:
        return np.full(x.shape, 1e10)
    if c < 0:
        return 1e6
    if d < 0:
        return np.ones(len(x)) * 1e3
    return a * x + b * c + d


@any_x
def ordered(x, *p):
    low, middle, high = sorted(p[:3])
    return low * x + middle * np.sin(x) + high + max([p[3], 0.2, low]) + min((0.1, high), key=abs)


@any_x
def any_and_all(x, *p):
    p = np.array(p)
    if np.any(p < -2) or (p[:2] > 3).all() or not np.all(np.isfinite(p)):
        return 0 * x
    if any(v > 3.5 for v in p) or all(p > 0):
        return p[0] * x
    return p.prod() * x + p.max()


@any_x
def guarded_masks(x, a, b, c, d):
    y, late = np.zeros_like(x), x > b
    if late.any():
        y[late] = a * (x[late] - b)
    if not np.all(y < c):
        y = np.where(y < c, y, c)
    low = np.where(y < d)[0]
    if len(low) > 0:
        y[low] = d
    return y


@any_x
def validates_x(x, a, b, c, d):
    if np.any(x < 0):
        raise ValueError("times must not be negative")
    return a * np.sqrt(x) + b * c + d


@any_x
def damped(x, a, b, c, d):
    if math.isclose(b, c) or np.isclose(b, -c):
        return a * (1 + b * x) * np.exp(-b * x)
    root = cmath.sqrt(b * b - c * c)
    z = np.exp((-b + root) * x) if d > 0 else np.exp((-b - root) * x)
    return a * z.real


@any_x
def catches_nothing(x, a, b, c, d):
    try:
        if b > 1:
            a = 2 * a
    except TypeError:
        pass
    return a * x + c * d


# Point by point


def one_time(t, a, onset, k=1.0):
    if t < onset:
        return 0.0
    return a * (1 - exp(-abs(k) * (t - onset)))


at_all_times = np.vectorize(one_time)


@any_x
def vectorized(x, a, b, c, d):
    return at_all_times(x, a, b, k=c) + np.vectorize(lambda t: d if t > 2 else -d)(x)


@any_x
def comprehension(x, a, b, c, d):
    return np.array([one_time(t, a, b, c) for t in x]) + d


@any_x
def returns_a_list(x, a, b, c, d):
    values = []
    for t in x:
        if t < a:
            values.append(0)
            continue
        values.append(b * t + c * d)
    return values


@any_x
def mapped(x, a, b, c, d):
    return np.fromiter(map(lambda t: one_time(t, a, b, c), x), float).reshape(x.shape) * d  # noqa: C417


@any_x
def by_index(x, a, b, c, d):
    y = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > a:
            y[i] = b * math.sin(x[i])
        y[i] += c * WEIGHTS[i]
    for i, (t, w) in enumerate(zip(x, WEIGHTS, strict=True)):
        y[i] *= d if t < 2 else w
    return y


# Small arrays


@any_x
def pairs(x, *p):
    y = np.zeros_like(x)
    for height, rate in np.array(p).reshape(-1, 2):
        y += height * np.exp(-rate * x)
    heights, rates = np.reshape(p, (-1, 2)).T
    return y + heights @ np.cos(np.outer(rates, x))


@any_x
def broadcast(x, *p):
    p = np.asarray(p, dtype=float)
    a, k = p[::2], np.abs(p[1::2])
    first = (a * np.exp(-x[:, None] * k)).sum(axis=1)
    second = np.sum(a[:, np.newaxis] / (1 + k.reshape(-1, 1) * x), axis=0)
    third = np.exp(-np.multiply.outer(x, k)).dot(a / np.abs(a).sum())
    return first + second + third + np.mean(np.sin(x[..., None] - p), -1) + np.prod(x[None] + a[:, None], 0)


@any_x
def fixed_centres(x, a, b, c, d):
    peaks = 1 / (1 + (x - (CENTRES + d)[:, None]) ** 2)
    powers = x.reshape(-1, 1) ** np.arange(3)
    return np.dot([a, b, c], peaks) + powers @ [c, a, b] + np.cos(a * x - CENTRES[:, None]).max(0)


@any_x
def stacks(x, a, b, c, d):
    columns = np.column_stack([np.ones_like(x), x, np.sin(d * x)])
    rows = np.vstack([a * x, np.stack([x**2, b + x])])
    rows[1] *= c
    rows[0, x > 2] = d
    return columns @ np.array([a, b, c]) + rows.sum(0) + np.einsum("ij,ji->i", columns, rows) + sum(rows)


@any_x
def filled(x, a, b, c, d):
    rates, curves = np.zeros(3), np.empty((len(x), 3))
    rates[0], rates[1:] = a, [b, c]
    rates[rates < 0] = 0
    rates /= 1 + rates.sum()
    for k, rate in enumerate(np.cumsum(rates)):
        curves[:, k] = np.exp(-rate * x)
    return d * curves.sum(axis=-1) + np.diff(np.append(rates, 1))[-1] + np.linalg.norm(rates + 1)


@any_x
def matrices(x, a, b, c, d):
    turn = np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]])
    covariance = turn @ np.diag([1 + b**2, 1 + c**2]) @ turn.T + np.eye(2)
    offsets = np.array([x - d, np.sqrt(x)])
    return np.sum(offsets * (np.linalg.inv(covariance) @ offsets), axis=0) / np.linalg.det(covariance)


@any_x
def joins_by_index(x, a, b, c, d):
    return np.polyval(np.r_[a, [b, 2], 1:3, c:d:3j] / 9, x / 4) + np.c_[x, d * x] @ np.r_[b, c]


@any_x
def sorts(x, *p):
    p = np.array(p)
    return np.sort(p)[1] * x + p[np.argsort(p[:3])][0] + np.exp([p[0], p[1]])[::-1][0] + np.hstack([p, 1]).mean()


@any_x
def quadrature(x, a, b, c, d):
    return a * np.exp(-((x[:, None] * np.sin(b * NODES + c)) ** 2)) @ NODE_WEIGHTS + d


@any_x
def at_least_one_axis(x, a, b, c, d):
    x, a = np.atleast_1d(x, a)
    x, b = np.broadcast_arrays(x, b)
    c, y = np.array(c, ndmin=1), np.empty(x.shape)
    is_late = x > b
    y[is_late] = np.exp(b[is_late] - x[is_late])
    y[~is_late] = np.broadcast_to(d, x.shape)[~is_late]
    return np.squeeze(np.atleast_2d(a * y + c[0]))


@any_x
def basis(x, *p):
    return BASIS @ p + BASIS.dot(p) * x + np.dot(BASIS[:, :2], p[:2])


@any_x
def poles(x, a, b, c, d):
    z = np.sum(np.array([a, b]) / (1 + 1j * x[:, None] * np.array([c, d])), axis=1)
    w = np.zeros_like(x, dtype=complex)
    w[x > a] = z[x > a]
    return abs(z) + w.imag + np.angle(z + 20, deg=True)


# Polynomials


@any_x
def polynomials(x, *p):
    series = P.polyval(x, p) + chebyshev.chebval(x / 4, p[:3]) + legendre.legval(x - p[0], [1, 2, 3])
    objects = np.poly1d(p)(x) + Polynomial(p)(x) + Chebyshev(list(p), domain=[0, 4])(x) + np.poly1d([1, 2])(p[0] * x)
    return series + objects + np.polynomial.Legendre([1, 2, 3])(x * p[1]) + hermite_e.hermeval(x, np.array(p))


# Views and work in place


@any_x
def in_place(x, a, b, c, d):
    y = np.multiply(x, a)
    np.sin(y, out=y)
    z = np.divide(b, x - 2, out=np.zeros_like(x), where=x > 2.5)
    np.add(y, z, out=y, where=y > 0)
    np.nan_to_num(w := np.sqrt(c + x), copy=False, nan=1)
    y[:, None][...] *= 2
    np.putmask(y, y > 3, d)
    return copy.deepcopy(y) + w


@any_x
def positions(x, a, b, c, d):
    y = a * x
    early, (late,) = np.where(x < b), np.nonzero(x >= b)
    y[early] = c * x[early] ** 2
    y[late] += WEIGHTS[late] * d
    y[np.flatnonzero(y > 2)] = 2
    return y


@any_x
def types(x, a, b, c, d):
    if np.isscalar(x) or np.ndim(a) or not isinstance(a, float) or hasattr(b, "__len__") or np.iscomplexobj(x):
        raise TypeError
    is_set = np.zeros(x.shape, bool)
    is_set[x > a] = True
    rates = np.array([b, c])
    return np.where(is_set, d, x.astype(int)) * (len(rates) if isinstance(rates, np.ndarray) else 7) + round(b, 1)


# Classes


@dataclasses.dataclass
class Line:
    centre: float
    width: float = 1.0

    @property
    def area(self):
        return math.sqrt(2 * math.pi) * float(self.width)

    @staticmethod
    def bell(z):
        return np.exp(-(np.asarray(z, float) ** 2))

    def __call__(self, x):
        return self.bell((x - self.centre) / self.width) / self.area


class Spectrum:
    def __init__(self):
        self.ground, self.shapes = Line(2.0), {"line": Line}

    def evaluate(self, x, a, b, c, d):
        self.height = math.exp(a)
        return self.height * self.shapes["line"](b, c)(x) + d * self.ground(x) + Line.bell(x * a)


ANY_X["methods"] = Spectrum().evaluate


# Moving the points of a shared x


@shared_x
def slices(x, a, b, c, d):
    y = a * np.exp(-b * x)
    tail = y[5:]
    tail *= c
    y[::2] += d * x[::2]
    y[x > 3] *= 2
    return y + np.pad(np.ones(35), (0, 5)) * tail[0] + y[::-1] - y[0]


@shared_x
def bins(x, a, b, c, d):
    edges = np.append(x, x[-1] + 0.1)
    return a * np.diff(special.erf((edges - b) / c)) + d


@shared_x
def two_parts(x, a, b, c, d):
    z = a / (1 + 1j * b * x[:20]) + c
    return np.hstack([z.real, z.imag]) + np.concatenate([d * x[:10], [a, b], np.ones(28)])


@shared_x
def image(x, a, b, c, d):
    spot = np.outer(np.exp(-((x[:5] - a) ** 2)), np.exp(-((x[:8] - b) ** 2)))
    return c * spot.T.ravel() + (d * spot).ravel(order="F")


@shared_x
def into_a_real_array(x, a, b, c, d):
    y = np.gradient(x**2)
    y += a * x
    y[y > b] = np.cumsum(x)[y > b] * c
    return y + d * np.exp(-np.outer(x.cumsum(), NODES**2) * a**2) @ NODE_WEIGHTS
