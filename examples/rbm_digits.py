"""Train a restricted Boltzmann machine on handwritten digits, and draw its filters, its samples and its completions.

The digits are E. Alpaydin and C. Kaynak's, from the UCI repository, as scikit-learn ships them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import manyfit as mf

digits = np.random.default_rng(0).permutation(load_digits().data >= 8)
train, test = digits[:1500], digits[1500:]

rbm = mf.RBM(64, 48)
rbm.fit(train, epochs=300, batch_size=20, learning_rate=lambda e: 0.05 * (1 - e / 300), persistent=True, centered=True)
log_z = rbm.log_partition(data=train)
score = rbm.log_likelihood(test, log_z).mean()
print(f"Held-out digits score {score:.2f} ± {log_z.stderr:.2f} nats (the error is that of log Z).")

upper_halves = np.where(np.arange(64) < 32, test[:48], np.nan)
panels = {
    "filters": (rbm.weights, "RdBu_r", -2, 2),
    "samples": (rbm.sample(48, steps=1000), "gray_r", 0, 1),
    "given": (upper_halves, "gray_r", 0, 1),
    "completed": (rbm.sample(48, steps=1000, given=upper_halves), "gray_r", 0, 1),
}
figure, axes = plt.subplots(1, 4, figsize=(12, 4.2), layout="constrained")
for ax, (title, (rows, colours, low, high)) in zip(axes, panels.items(), strict=True):
    tiles = np.pad(rows.reshape(8, 6, 8, 8), [(0, 0), (0, 0), (1, 0), (1, 0)], constant_values=np.nan)
    ax.imshow(tiles.swapaxes(1, 2).reshape(72, 54), cmap=colours, vmin=low, vmax=high)
    ax.set(title=title, xticks=[], yticks=[], facecolor="0.8")
figure.savefig("rbm_digits.png", dpi=80)
