"""Global analysis of a simulated lifetime image, drawn as global_lifetimes.png.

A pixel's 500 photons cannot tell two lifetimes apart. But all pixels have the same two, in different shares.
"""

import matplotlib.pyplot as plt
import numpy as np

import manyfit as mf

time = np.arange(64) * 0.2  # in nanoseconds
response = np.exp(-0.5 * ((time[:12] - 1) / 0.2) ** 2)
response /= response.sum()


def decay(t, photons, share, short, long):
    bins = share * np.exp(-t / short) / short + (1 - share) * np.exp(-t / long) / long
    return photons * 0.2 * np.convolve(bins, response)[: len(t)] + 0.05  # with the detector's dark counts


row, column = np.indices((64, 64))
bound = 0.25 + 0.5 * np.exp(-((row - 32) ** 2 + (column - 24) ** 2) / 300)
clean = [decay(time, 500, share, 0.6, 2.8) for share in bound.ravel()]
image = np.random.default_rng(0).poisson(clean).reshape(64, 64, -1)

fit = mf.curve_fit(decay, time, image, (400, 0.5, 0.4, 4), shared=("short", "long"), loss="poisson")
print(fit.at[32, 24])
lifetime, error = fit.derive("share*short + (1 - share)*long")
print(f"The mean lifetime runs from {lifetime.min():.2f} to {lifetime.max():.2f} ns, each ± {np.median(error):.2f}")

figure, panels = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
maps = {"true share of the short lifetime": bound, "fitted share": fit["share"], "mean lifetime (ns)": lifetime}
for axes, (title, values), limits in zip(panels, maps.items(), [(0.2, 0.8), (0.2, 0.8), (1, 2.4)], strict=True):
    figure.colorbar(axes.imshow(values, clim=limits))
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig("global_lifetimes.png", dpi=80)
