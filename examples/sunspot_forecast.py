"""Forecast a sunspot cycle with 256 networks, whose disagreement gives the band.

Each net learns to predict a year from the 12 before, on its own resample of the years, and is then fed its own
forecasts. The yearly numbers are the National Geophysical Data Center's (public domain), as statsmodels ships them.
"""

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import sunspots

import manyfit as mf

LAGS, NETS, LAST_KNOWN, AHEAD = 12, 256, 1986, 22

years, counts = sunspots.load_pandas().data.to_numpy().T
series = np.sqrt(counts[years <= LAST_KNOWN]) / 7 - 1  # the root evens out the noise
windows = np.lib.stride_tricks.sliding_window_view(series, LAGS + 1)
rng = np.random.default_rng(0)
shuffled = windows[rng.random((NETS, len(windows))).argsort()]  # each net holds out other years
held_out, train = shuffled[:, :60], shuffled[:, 60:]
resampled = rng.multinomial(train.shape[1], np.full(train.shape[1], 1 / train.shape[1]), NETS)

nets = mf.Population([LAGS, 8, 1], size=NETS, activation="tanh", output_activation="linear")
history = nets.fit(
    train[..., :-1],
    train[..., -1],
    sample_weight=resampled,
    validation=(held_out[..., :-1], held_out[..., -1]),
    epochs=400,
    learning_rate=0.01,
    patience=40,
)
print(history)

# Every step adds one of the net's own errors on held-out years, so the band holds the noise as well as the doubt.
errors = held_out[..., -1] - nets.forward(held_out[..., :-1])[..., 0]
paths = np.tile(series[-LAGS:], (NETS, 1))
for _ in range(AHEAD):
    following = nets.forward(paths[:, None, -LAGS:])[:, 0, 0] + errors[np.arange(NETS), rng.integers(60, size=NETS)]
    paths = np.column_stack([paths, following])
low, median, high = np.percentile((7 * np.maximum(paths[:, LAGS:] + 1, 0)) ** 2, [5, 50, 95], axis=0)
future, truth = years[years > LAST_KNOWN][:AHEAD], counts[years > LAST_KNOWN][:AHEAD]
print(f"The 90% band holds {np.sum((low <= truth) & (truth <= high))} of the next {AHEAD} years.")

figure, (forecast, learning) = plt.subplots(1, 2, figsize=(11, 4), width_ratios=[2, 1], layout="constrained")
forecast.plot(years[years > 1940], counts[years > 1940], "k.-", linewidth=0.8, label="observed")
forecast.plot(future, median, label=f"median forecast, made in {LAST_KNOWN}")
forecast.fill_between(future, low, high, alpha=0.25, label="90% of the nets")
forecast.set(xlabel="year", ylabel="sunspot number")
forecast.set_ylim(0, 250)
forecast.legend(ncols=3, loc="upper left", fontsize="small")
history.plot(learning)
figure.savefig("sunspot_forecast.png", dpi=80)
