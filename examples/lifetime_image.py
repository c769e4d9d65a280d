"""A fluorescence lifetime image: simulated photon counts, fitted by reconvolution, drawn as lifetime_image.png.

The cell's shape is from a phase image by Paul Müller and others (CC0), as scikit-image ships it.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, filters

import manyfit as mf

time = np.arange(128) * 0.1  # in nanoseconds
response = np.exp(-0.5 * ((time - 1.2) / 0.15) ** 2)
response /= response.sum()


def decay(t, peak, lifetime, shift, background):
    moved = np.interp(t - shift, t, response)
    return np.convolve(moved, peak * np.exp(-t / lifetime))[: len(t)] + background


cell = filters.gaussian(data.cell(), 2)[::8, ::8]
truth = np.stack(np.broadcast_arrays(100 + 300 * cell, 1.2 + 3 * cell, 0.15, 2), axis=-1)
counts = np.random.default_rng(0).poisson([[decay(time, *pixel) for pixel in row] for row in truth])

fit = mf.curve_fit(decay, time, counts, p0=(200, 2, 0.12, 1), loss="poisson")
print(fit)

figure, (image, curves) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained", width_ratios=(2, 3))
figure.colorbar(image.imshow(fit["lifetime"]))
image.set(title="lifetime (ns)", xticks=[], yticks=[])
for name, pixel in {"in the cell": (47, 54), "beside it": (47, 20)}.items():
    (line,) = curves.semilogy(time, fit.at[pixel].predict(time), label=name)
    curves.plot(time, counts[pixel], ".", color=line.get_color(), markersize=3)
curves.set(xlabel="nanoseconds", ylabel="photons", title="two pixels")
curves.legend()
figure.savefig("lifetime_image.png", dpi=80)
