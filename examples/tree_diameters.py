"""Stem diameters from a laser scan: a robust circle through each tree's points at breast height, in tree_diameters.png.

    python tree_diameters.py [plot.laz]

Heights must be above the ground, in metres. Without a file, a plot is simulated in which half of the points are twigs.
"""

import sys

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

import manyfit as mf


def simulate():
    rng, trees = np.random.default_rng(0), []
    for centre in np.mgrid[:4, :3].reshape(2, -1).T * 1.5 + rng.uniform(-0.1, 0.1, (12, 2)):
        angle = rng.uniform(0, 1.4 * np.pi, 150)  # the scanner does not see the far side
        stem = rng.uniform(0.1, 0.3) * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.005, (150, 2))
        trees.append(centre + np.vstack([stem, rng.uniform(-0.4, 0.4, (150, 2))]))
    return np.vstack(trees)


def read(path):
    import laspy

    cloud = laspy.read(path).xyz
    return cloud[np.abs(cloud[:, 2] - 1.3) < 0.05, :2]


points = read(sys.argv[1]) if len(sys.argv) > 1 else simulate()
tree = fclusterdata(points, 0.3, "distance")
fit = mf.fit_circle(points, groups=tree, loss="cauchy", f_scale=0.01, starts=64, bounds={"r": (0.02, 1)})

table = fit.to_frame()
print(
    table.assign(diameter_cm=200 * table.r, error_cm=200 * table.r_stderr)[
        ["x0", "y0", "diameter_cm", "error_cm", "status"]
    ].round(2)
)
fit.plot(points, groups=tree).savefig("tree_diameters.png", dpi=110)
