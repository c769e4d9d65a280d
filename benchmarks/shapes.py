"""Cylinders from no start beside SciPy, and the normals of a point cloud beside NumPy's `eigh`."""

import numpy as np

import manyfit as mf

from .fits import placed
from .harness import Row, case, finished, in_turn, optional, timed

_SCIPY_FITS = 100


def _seconds(device, call, peer):
    """Ours and the peer's. On the CPU they take turns, so that both meet the same machine."""
    if device == "cpu":
        call()
        return in_turn(call, peer)
    return timed(call, lambda fit: finished(fit.status)), timed(peer)


def make_cylinders(count, points):
    """Half turns of radius 1 and length 4, in random poses. Returns the points, and each pose's rotation and shift."""
    rng = np.random.default_rng(0)
    turn, shift = np.linalg.qr(rng.normal(size=(count, 3, 3)))[0], rng.uniform(-10, 10, (count, 1, 3))
    angle = rng.uniform(0, np.pi, (count, points))
    local = np.stack([np.cos(angle), np.sin(angle), rng.uniform(-2, 2, angle.shape)], -1)
    return (local + rng.normal(0, 0.01, local.shape)) @ turn.mT + shift, turn, shift


def _from_cylinder(p, x, y, z):
    """Of an axis through (p[0], p[1], 0) along (p[2], p[3], 1)."""
    x, y = x - p[0], y - p[1]
    along = x * p[2] + y * p[3] + z
    return np.sqrt(x * x + y * y + z * z - along * along / (1 + p[2] ** 2 + p[3] ** 2)) - p[4]


def _slopes(p, x, y, z):
    x, y = x - p[0], y - p[1]
    along = (x * p[2] + y * p[3] + z) / (1 + p[2] ** 2 + p[3] ** 2)
    u, v, w = x - along * p[2], y - along * p[3], z - along
    inward = -1 / np.sqrt(u * u + v * v + w * w)
    u, v = u * inward, v * inward
    return u, v, u * along, v * along, np.full_like(u, -1)


@case("cylinders")
def cylinders(device):
    """SciPy gets the points in the true cylinder's own frame, a start near it, and the derivatives."""
    if (optimize := optional("scipy.optimize")) is None:
        return
    points, turn, shift = make_cylinders(10_000, 256)
    local = np.ascontiguousarray(((points - shift) @ turn)[:_SCIPY_FITS].mT)
    start, copies = np.array([0.05, -0.05, 0.03, -0.03, 1.05]), 1 if device == "cpu" else 20

    def loop():
        return [optimize.leastsq(_from_cylinder, start, tuple(each), _slopes, col_deriv=True)[0][4] for each in local]

    for name, type in (("cylinders", np.float32), ("cylinders-float64", np.float64)):
        (there,) = placed(device, np.tile(points.astype(type), (copies, 1, 1)))
        fit = mf.fit_cylinder(there, device=device)
        params, count = np.asarray(fit.params)[: len(points)], copies * len(points)
        assert np.asarray(fit.success).all()
        assert abs(np.vecdot(params[:, 3:6], turn[..., 2])).min() > 0.9999
        assert abs(params[:_SCIPY_FITS, 6] - loop()).max() < 1e-4
        seconds, theirs = _seconds(device, lambda there=there: mf.fit_cylinder(there, device=device), loop)
        work = f"{count:,} cylinders of 256 points in {np.dtype(type)}, from no start, with covariance"
        row = Row(name, work, seconds, {"SciPy": theirs * count / _SCIPY_FITS}, count, "fits")
        yield row.against("SciPy", 25) if device == "cpu" else row


@case("normals")
def normals(device):
    """The cloud is a wavy sheet in random order. Neither side is charged for the search for neighbours."""
    if (spatial := optional("scipy.spatial")) is None:
        return
    rng = np.random.default_rng(0)
    ground = rng.uniform(0, 100, (1_000_000, 2))
    cloud = np.c_[ground, np.sin(ground).sum(axis=1) + rng.normal(0, 0.005, len(ground))]
    neighbors = spatial.KDTree(cloud).query(cloud, 16)[1]

    def by_eigh(rows=neighbors):
        near = cloud[rows]
        near -= near.mean(axis=1, keepdims=True)
        return np.linalg.eigh(near.mT @ near)[1][..., 0]

    there = placed(device, cloud, neighbors)
    for name, covariance in (("normals", False), ("normals-covariance", True)):

        def call(covariance=covariance):
            return mf.fit_plane(there[0], neighbors=there[1], covariance=covariance, device=device)

        fit = call()
        assert np.asarray(fit.success).all()
        assert abs(np.vecdot(np.asarray(fit.params)[:50_000, 3:], by_eigh(neighbors[:50_000]))).min() > 1 - 1e-12
        seconds, theirs = _seconds(device, call, by_eigh)
        work = f"1,000,000 planes through 16 neighbours in float64, with{'' if covariance else 'out'} covariance"
        row = Row(name, work, seconds, {"NumPy": theirs}, len(cloud), "fits")
        yield row.against("NumPy", 8) if device == "cpu" and not covariance else row
