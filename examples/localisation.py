"""Localisation microscopy: fit a movie's blinking molecules by Poisson's likelihood, and draw localisation.png.

    python localisation.py [movie.npy]

The movie has shape (frames, rows, columns), in photons. Without one, a movie of two rings is simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import manyfit as mf

HALF = 3
model = mf.models.gaussian_2d_integrated


def simulate(frames=3000, side=24):
    """Each frame has one molecule, on one of two rings that lie closer than its image is wide."""
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, 2 * np.pi, (frames, 1, 1)), rng.choice([5.0, 6.0], (frames, 1, 1))
    pixels = np.indices((side, side))[::-1]
    return rng.poisson(model(pixels, 1500, 11.5 + radius * np.cos(angle), 11.5 + radius * np.sin(angle), 1.2, 10))


movie = (np.load(sys.argv[1]) if len(sys.argv) > 1 else simulate()).astype(np.float32)
smooth = ndimage.gaussian_filter(movie, (0, 1, 1))
background = np.median(smooth)
is_peak = (smooth == ndimage.maximum_filter(smooth, (1, 7, 7))) & (smooth > background + 3 * np.sqrt(background))
frame, row, column = np.nonzero(is_peak[:, HALF:-HALF, HALF:-HALF])
spots = np.lib.stride_tricks.sliding_window_view(movie, (2 * HALF + 1,) * 2, (1, 2))[frame, row, column]

fit = mf.curve_fit(model, None, spots, loss="poisson")
print(fit)
print(f"median precision: {np.nanmedian(fit.stderr[:, 1]):.3f} pixels")

figure = Figure(figsize=(10, 5), layout="constrained")
blurred, sharp = figure.subplots(1, 2, sharex=True, sharey=True)
blurred.imshow(movie.mean(0), cmap="gray")
sharp.scatter((column + fit["x0"])[fit.success], (row + fit["y0"])[fit.success], s=1, color="k", linewidths=0)
blurred.set_title("the movie's mean")
sharp.set(title=f"{fit.success.sum():,} localisations", aspect="equal")
figure.savefig("localisation.png", dpi=110)
