"""Stem diameters from a laser scan: a robust cylinder through each tree at breast height, in tree_diameters.png.

    python tree_diameters.py [plot.laz]

Heights must be above the ground, in metres. Without a file, a plot of leaning stems is simulated, in which half of the
points are twigs. A robust fit converges on branches too, so a cylinder counts only if it looks like a stem.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import manyfit as mf

BREAST, BAND = 1.3, 0.5  # points so near to that height are fitted, and as many again above and below are looked at
BARK = 0.02  # how far a stem's points lie from its cylinder
SPACING, REACH = 0.25, 0.5  # of the places where a stem is sought, and round each


def simulate():
    rng, clouds, radii = np.random.default_rng(0), [], np.linspace(0.08, 0.3, 6)
    for centre, radius in zip(np.mgrid[:3, :2].reshape(2, -1).T * 2.0, radii, strict=True):
        lean, angle = rng.uniform(-0.25, 0.25), rng.uniform(0, 1.4 * np.pi, 2000)  # the scanner misses the far side
        stem = np.c_[radius * np.cos(angle), radius * np.sin(angle), rng.uniform(-1.3, 1.3, 2000)]
        twigs = rng.uniform(-1, 1, (2000, 3)) * [0.5, 0.5, 1.3]
        tree = np.vstack([stem + rng.normal(0, 0.005, stem.shape), twigs[np.hypot(*twigs.T[:2]) > radius]])
        turn = np.array([[np.cos(lean), 0, -np.sin(lean)], [0, 1, 0], [np.sin(lean), 0, np.cos(lean)]])
        clouds.append(tree @ turn + [*centre, BREAST])
    return np.vstack(clouds)


def read(path):
    import laspy

    return laspy.read(path).xyz


def thinned(cloud):
    """One point in each cube of 2 cm, so that what is near the scanner counts for no more."""
    return cloud[np.unique(np.floor(cloud / 0.02), axis=0, return_index=True)[1]]


def candidates(band):
    """The best cylinder round each place, and the share of the turn that its points cover."""
    places, search = (np.unique(np.floor(band[:, :2] / SPACING), axis=0) + 0.5) * SPACING, KDTree(band[:, :2])
    counts = search.query_ball_point(places, REACH, return_length=True)
    near = search.query(places, max(counts.max(), 2), distance_upper_bound=REACH)[1]
    options = {"loss": "tukey", "f_scale": BARK, "bounds": {"r": (0.03, 0.6)}, "where": counts >= 100}
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):  # most places have no stem
        fit = mf.fit_cylinder(band, neighbors=near, **options)
    return fit, fit.support(band, BARK, neighbors=near).coverage


def bark_of(fit, cloud):
    """Which points lie on the cylinder, if it stands, is hollow, stands out, and goes on above and below."""
    distance, layer = fit.residuals(cloud), np.floor((cloud[:, 2] - BREAST) / BAND).astype(int) + 2
    is_bark, is_inside, is_outside = abs(distance) < BARK, distance < -1.5 * BARK, abs(distance - 3 * BARK) < BARK
    bark, inside, outside = (np.bincount(layer[each], minlength=4) for each in (is_bark, is_inside, is_outside))
    is_stem = fit["dz"] > np.cos(np.radians(35)) and not fit.at_bound.any() and inside.sum() < 0.05 * bark.sum()
    return is_bark & (is_stem and bark.sum() > 2 * outside.sum() and bark.min() > max(20, 0.2 * bark.max()))


cloud = read(sys.argv[1]) if len(sys.argv) > 1 else simulate()
cloud = thinned(cloud[abs(cloud[:, 2] - BREAST) < 2 * BAND])
is_in_band, tree = abs(cloud[:, 2] - BREAST) < BAND, np.zeros(len(cloud), int)
if is_in_band.any():
    found, coverage = candidates(cloud[is_in_band])
    everywhere, barks = KDTree(cloud[:, :2]), []
    for k in np.flatnonzero(found.success & (coverage > 1 / 3)):
        around = np.array(everywhere.query_ball_point(found.params[k, :2], found["r"][k] + 2 * BAND + REACH))
        barks.append(around[bark_of(found.at[k], cloud[around])])
    for bark in sorted(barks, key=len, reverse=True):  # several places find each stem
        if len(bark) and not tree[bark].any():
            tree[bark] = tree.max() + 1

if not tree.any():
    print(f"Cannot measure a stem: nothing at {BREAST} m is a hollow cylinder that goes on above and below.")
else:
    points, tree = cloud[is_in_band & (tree > 0)], pd.Series(tree[is_in_band & (tree > 0)], name="tree")
    fit = mf.fit_cylinder(points, groups=tree)
    table = fit.to_frame().assign(coverage=fit.support(points, BARK, groups=tree).coverage)
    table = table.assign(diameter_cm=200 * table.r, error_cm=200 * table.r_stderr, lean=np.degrees(np.arccos(table.dz)))
    print(table.loc[fit.success, ["x0", "y0", "diameter_cm", "error_cm", "lean", "coverage"]].round(2))
    fit.plot(points, groups=tree).savefig("tree_diameters.png", dpi=110)
