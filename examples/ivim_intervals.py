"""Perfusion fractions with honest intervals, from a simulated diffusion scan, drawn as ivim_intervals.png.

At a signal-to-noise ratio of 20 a magnitude image's noise is Rician, and the fraction's error bar is not symmetric.
"""

import matplotlib.pyplot as plt
import numpy as np

import manyfit as mf


def ivim(b, s0, f, slow, fast):
    return s0 * (f * np.exp(-b * fast) + (1 - f) * np.exp(-b * slow))


b = np.array([0, 5, 10, 20, 30, 40, 60, 80, 100, 150, 200, 300, 400, 600, 800, 1000.0])  # in s/mm²
rng, noise = np.random.default_rng(0), 0.05
fraction = np.linspace(0.02, 0.3, 20 * 20).reshape(20, 20)
signal = ivim(b, 1, fraction[..., None], 1e-3, rng.uniform(0.02, 0.06, (20, 20, 1)))
scan = np.hypot(rng.normal(signal, noise), rng.normal(0, noise, signal.shape))

bounds = {"s0": (0, 2), "f": (0, 0.5), "slow": (0, 3e-3), "fast": (0.01, 0.1)}
known = {"sigma": noise, "loss": "rician", "bounds": bounds, "prior": {"fast": (0.04, 0.015)}}
post = mf.posterior(ivim, b, scan, (1, 0.1, 1e-3, 0.04), draws=400, **known)
print(post)

low, middle, high = np.percentile(post["f"], [2.5, 50, 97.5], axis=-1)
print(f"In the first voxel f is {middle[0, 0]:.3f}, with a 95% interval from {low[0, 0]:.3f} to {high[0, 0]:.3f}")
print(f"Such intervals hold the truth in {np.mean((low < fraction) & (fraction < high)):.0%} of the voxels")

figure, (voxels, first) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained", width_ratios=(2, 1))
truth, lows, middles, highs = (each.ravel()[::6] for each in (fraction, low, middle, high))
voxels.errorbar(truth, middles, [middles - lows, highs - middles], fmt=".", linewidth=0.7)
voxels.axline((0, 0), slope=1, color="k", linewidth=0.8)
voxels.set(xlabel="true f", ylabel="median and 95% interval", title="every sixth voxel")
first.hist(post["f"][0, 0], 20)
first.axvline(fraction[0, 0], color="k", linewidth=0.8)
first.set(xlabel="f", ylabel="draws", title="the first voxel")
figure.savefig("ivim_intervals.png", dpi=80)
