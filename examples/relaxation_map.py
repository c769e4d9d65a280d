"""A T2 map: one decay for each pixel of a simulated multi-echo scan, drawn as relaxation_map.png."""

import numpy as np
from skimage import data

import manyfit as mf


def echo(time, density, t2):
    return density * np.exp(-time / t2)


tissue = data.shepp_logan_phantom()
times = np.arange(1, 17) * 10.0  # in milliseconds
scan = echo(times, np.where(tissue > 0, 1000, 0)[..., None], 40 + 120 * tissue[..., None])
scan += np.random.default_rng(0).normal(0, 10, scan.shape)

first = scan[..., 0]
fit = mf.curve_fit(echo, times, scan, {"density": first, "t2": 80}, bounds={"t2": (1, 2000)}, where=first > 100)
print(fit)
fit.plot().savefig("relaxation_map.png", dpi=110)
