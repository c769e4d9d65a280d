"""Fit a Gaussian to every bright spot of the Hubble eXtreme Deep Field (NASA, public domain), as hubble_stars.png.

Stars and the farthest galaxies are as narrow as the telescope allows; nearer galaxies are wider.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

import manyfit as mf

HALF = 5


def gaussian(xy, amplitude, x0, y0, width, offset):
    x, y = xy
    return amplitude * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + offset


photo = data.hubble_deep_field()
image = photo.mean(axis=-1, dtype=np.float32)
smooth = ndimage.gaussian_filter(image, 1)
is_peak = (smooth == ndimage.maximum_filter(smooth, 2 * HALF + 1)) & (smooth > 60)
rows, columns = np.nonzero(is_peak[HALF:-HALF, HALF:-HALF])
spots = np.lib.stride_tricks.sliding_window_view(image, (2 * HALF + 1,) * 2)[rows, columns]

grid = tuple(np.meshgrid(*[np.arange(-HALF, HALF + 1, dtype=np.float32)] * 2))
start = {"amplitude": np.ptp(spots, axis=(1, 2)), "x0": 0, "y0": 0, "width": 1.5, "offset": spots.min(axis=(1, 2))}
fit = mf.curve_fit(gaussian, grid, spots, start, axis=(1, 2))
print(fit)

good = fit.success & (np.abs(fit["width"]) < HALF)
x, y, width = (columns + HALF + fit["x0"])[good], (rows + HALF + fit["y0"])[good], np.abs(fit["width"])[good]
figure = Figure(figsize=(12, 6.4), layout="constrained")
sky, sizes = figure.subplots(1, 2, width_ratios=[1.6, 1])
sky.imshow(photo)
sky.scatter(x, y, s=(5 * width) ** 2, facecolors="none", edgecolors="cyan", linewidths=0.5)
sky.set(title=f"{good.sum()} fitted spots", xticks=[], yticks=[])
sizes.errorbar(fit["amplitude"][good], width, fit.stderr[good, 3], fmt=".", markersize=3, linewidth=0.4)
sizes.set(xlabel="amplitude", ylabel="width (pixels)", title="Widths and their standard errors")
figure.savefig("hubble_stars.png", dpi=110)
