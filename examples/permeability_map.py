"""A permeability map: the extended Tofts model on a simulated contrast scan, drawn as permeability_map.png."""

import numpy as np
from skimage import data

import manyfit as mf

minutes = np.linspace(0, 5, 60)
plasma = 6 * np.exp(-(((minutes - 0.5) / 0.15) ** 2)) + np.exp(-0.17 * minutes) / (1 + np.exp(-38 * (minutes - 0.6)))


def tofts(t, ktrans, ve, vp):
    tissue = np.zeros(len(t))
    for i in range(1, len(t)):
        dt = t[i] - t[i - 1]
        kept = np.exp(-ktrans / ve * dt)
        tissue[i] = kept * tissue[i - 1] + ktrans * dt / 2 * (plasma[i] + kept * plasma[i - 1])
    return tissue + vp * plasma


phantom = data.shepp_logan_phantom()[::2, ::2]
is_inside = phantom > 0
truth = np.stack([0.05 + 0.6 * phantom, 0.2 + 0.3 * phantom, 0.03 + 0.05 * phantom], axis=-1)
scan = np.zeros((*phantom.shape, len(minutes)))
for level in np.unique(phantom[is_inside]):
    scan[phantom == level] = tofts(minutes, *truth[phantom == level][0])
scan += np.random.default_rng(0).normal(0, 0.01, scan.shape)

fit = mf.curve_fit(tofts, minutes, scan, p0=(0.2, 0.3, 0.05), bounds=(0, [5, 1, 1]), where=is_inside)
print(fit)
fit.plot().savefig("permeability_map.png", dpi=80)
