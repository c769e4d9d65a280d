"""A → B → C with an enzyme in the second step, in 96 simulated wells, drawn as reaction_kinetics.png."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import odeint

import manyfit as mf


def species(t, k, vmax, km):
    def rates(y, _):
        a, b, _ = y
        turnover = vmax * b / (km + b)
        return [-k * a, k * a - turnover, turnover]

    return odeint(rates, [10, 0, 0], t).T


minutes, inhibitor = np.linspace(0, 20, 21), np.geomspace(0.01, 3, 96)
truth = np.stack(np.broadcast_arrays(0.5, 3 / (1 + inhibitor), 2), axis=-1)
plate = np.random.default_rng(0).normal([species(minutes, *well) for well in truth], 0.05)

fit = mf.curve_fit(species, minutes, plate, p0=(1, 2, 1), axis=(-2, -1))
print(fit)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
fine = np.linspace(0, 20, 200)
for name, measured, fitted in zip("ABC", plate[80], fit.at[80].predict(fine), strict=True):
    (line,) = left.plot(fine, fitted, label=name)
    left.plot(minutes, measured, ".", color=line.get_color())
left.set(xlabel="minutes", ylabel="concentration", title="one well")
left.legend()
right.errorbar(inhibitor, fit["vmax"], fit.stderr[:, 1], fmt=".")
right.set(xscale="log", xlabel="inhibitor", ylabel="vmax", title="all wells")
figure.savefig("reaction_kinetics.png", dpi=80)
