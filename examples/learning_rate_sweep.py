"""Sweep learning rate and momentum in one call: 24 × 12 settings, with five nets each."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import manyfit as mf

rng = np.random.default_rng(0)
x = rng.uniform(-2, 2, (768, 2))
y = np.sin(2 * x[:, 0]) * np.cos(x[:, 1])

rates, momenta = np.geomspace(1e-3, 2, 24), 1 - np.geomspace(1, 0.01, 12)
momentum, rate, _ = np.meshgrid(momenta, rates, range(5), indexing="ij")

nets = mf.Population([2, 16, 1], size=rate.size, activation="tanh", output_activation="linear")
with warnings.catch_warnings():
    warnings.simplefilter("ignore", mf.FitWarning)  # a sweep is meant to find where nets diverge
    history = nets.fit(
        x[:512], y[:512], epochs=60, optimizer="sgd", learning_rate=rate.ravel(), momentum=momentum.ravel()
    )
print(history)

losses = np.median(nets.loss(x[512:], y[512:]).reshape(rate.shape), axis=-1)  # NaN where a net diverged
row, column = np.unravel_index(np.nanargmin(losses), losses.shape)
print(f"Best: learning rate {rates[column]:.3g} and momentum {momenta[row]:.3g}, with loss {losses[row, column]:.2g}.")

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
cells = axes.pcolormesh(np.log10(rates), range(len(momenta)), losses, norm=LogNorm(vmax=0.2), cmap="viridis_r")
axes.plot(np.log10(rates[column]), row, "r*", markersize=12)
axes.set_yticks(range(len(momenta)), [f"{each:.3f}" for each in momenta])
axes.set(xlabel="log₁₀ learning rate", ylabel="momentum", title="Held-out loss; white where nets diverged")
figure.colorbar(cells, extend="max")
figure.savefig("learning_rate_sweep.png", dpi=80)
