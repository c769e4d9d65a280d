"""Noisy points on shapes in random poses, with the true parameters as a fit reports them."""

import numpy as np
from scipy.spatial.transform import Rotation

import manyfit as mf


def upright(directions):
    largest = np.take_along_axis(directions, abs(directions).argmax(-1)[..., None], -1)
    return directions * np.sign(largest)


def _column(value, count):
    return np.broadcast_to(value, count)[:, None]


def _posed(rng, local, noise, far):
    """The points, where the origin went, and where the third axis points."""
    turns, shift = Rotation.random(len(local), rng).as_matrix(), rng.uniform(-far, far, (len(local), 1, 3))
    points = local @ turns.mT + shift + _column(noise, len(local))[..., None] * rng.normal(size=local.shape)
    return points, shift[:, 0], turns[..., 2]


def cones(count, n, *, span=3.0, length=2.0, angle=0.3, noise=0.003, far=10, seed=0):
    """Of radius one half way along. `length` is along the surface, and is cut short before the apex."""
    rng = np.random.default_rng(seed)
    span, length, angle = (_column(each, count) for each in (span, length, angle))
    turn, along = span * rng.random((count, n)), rng.uniform(-0.5, 0.5, (count, n))
    along *= np.minimum(length, 1.8 / np.maximum(np.sin(angle), 1e-9))
    radius = 1 + along * np.sin(angle)
    local = np.stack([radius * np.cos(turn), radius * np.sin(turn), along * np.cos(angle)], -1)
    points, origin, axis = _posed(rng, local, noise, far)
    height = np.vecdot(points.mean(1) - origin, axis)[:, None]
    return points, np.c_[origin + height * axis, axis, 1 + height * np.tan(angle), angle]


def cylinders(count, n, **options):
    points, truth = cones(count, n, angle=0, **options)
    return points, np.c_[truth[:, :3], upright(truth[:, 3:6]), truth[:, 6]]


def planes(count, n, *, noise=0.003, far=10, seed=0):
    rng = np.random.default_rng(seed)
    points, origin, normal = _posed(rng, rng.uniform(-1, 1, (count, n, 3)) * [2, 1, 0], noise, far)
    centroid = points.mean(1)
    return points, np.c_[centroid - np.vecdot(centroid - origin, normal)[:, None] * normal, upright(normal)]


def lines_in_space(count, n, *, noise=0.003, far=10, seed=0):
    rng = np.random.default_rng(seed)
    points, origin, axis = _posed(rng, rng.uniform(-2, 2, (count, n, 3)) * [0, 0, 1], noise, far)
    return points, np.c_[origin + np.vecdot(points.mean(1) - origin, axis)[:, None] * axis, upright(axis)]


def lines(count, n, *, noise=0.003, far=10, seed=0):
    rng = np.random.default_rng(seed)
    origin, angle = rng.uniform(-far, far, (count, 2)), rng.uniform(0, 7, count)
    axis = upright(np.c_[np.cos(angle), np.sin(angle)])
    points = origin[:, None] + rng.uniform(-2, 2, (count, n, 1)) * axis[:, None] + rng.normal(0, noise, (count, n, 2))
    return points, np.c_[origin + np.vecdot(points.mean(1) - origin, axis)[:, None] * axis, axis]


def ellipses(count, n, *, span=5.0, ratio=0.6, noise=0.003, far=10, seed=0):
    """With a = 1."""
    rng = np.random.default_rng(seed)
    centre, theta = rng.uniform(-far, far, (count, 2)), rng.uniform(-1.5, 1.5, (count, 1))
    t, b = rng.uniform(0, 7, (count, 1)) + _column(span, count) * rng.random((count, n)), _column(ratio, count)
    z = (np.cos(t) + 1j * b * np.sin(t)) * np.exp(1j * theta)
    scatter = _column(noise, count)[..., None] * rng.normal(size=(count, n, 2))
    return centre[:, None] + np.stack([z.real, z.imag], -1) + scatter, np.c_[centre, np.ones(count), b, theta]


def with_clutter(points, share=0.5, seed=1):
    """Spread evenly through a box a little larger than each fit's, and shuffled in."""
    rng, (count, n, dimensions) = np.random.default_rng(seed), points.shape
    low, high = points.min(1, keepdims=True) - 0.3, points.max(1, keepdims=True) + 0.3
    both = np.concatenate([points, rng.uniform(low, high, (count, round(n * share / (1 - share)), dimensions))], 1)
    return both[:, rng.permutation(both.shape[1])]


def scattered(points, seed=0):
    """As one shuffled cloud, and each fit's indices into it."""
    order = np.random.default_rng(seed).permutation(points[..., 0].size)
    return points.reshape(-1, points.shape[-1])[order], np.argsort(order).reshape(points.shape[:-1])


def tiny_fits(device):
    """Every kernel that only shapes have, for the checkers."""
    (cloud, near), robust = scattered(cylinders(2, 40)[0]), {"loss": "tukey", "f_scale": 0.1, "device": device}
    assert mf.fit_cylinder(cloud, neighbors=near, device=device).success.all()
    assert mf.fit_line(with_clutter(lines(2, 9)[0]), **robust).success.all()
    for method in ("minimum_zone", "circumscribed"):
        assert mf.fit_circle(ellipses(2, 40, ratio=1)[0], method=method, device=device).success.all()
