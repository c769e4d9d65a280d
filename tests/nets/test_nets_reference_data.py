"""Published results on real data."""

import numpy as np
import pytest

import manyfit as mf


@pytest.mark.slow
def test_the_classic_sunspot_forecast(fast_device, reference_data):
    years, counts = np.loadtxt(next((reference_data / "sunspots").glob("*.csv")), delimiter=",", skiprows=1).T
    counts = counts[years <= 1979]
    series = 0.1 + 0.8 * (counts - counts.min()) / np.ptp(counts)
    windows = np.lib.stride_tricks.sliding_window_view(series, 31)  # row k ends in the year 1730 + k
    (x, y), held_out = ((part[:, :30], part[:, 30]) for part in (windows[:150], windows[150:230]))
    nets = mf.Population([30, 10, 1], 256, init_scale=0.5, device=fast_device)
    options = {"optimizer": "sgd", "learning_rate": 0.05, "momentum": 0.5, "batch_size": 1}
    nets.fit(x, y, epochs=2000, validation=held_out, stop_ratio=1.2, **options)
    errors = 2 * nets.loss(*held_out) / np.mean((held_out[1] - series.mean()) ** 2)
    assert np.median(errors) <= 0.14
    assert errors.min() <= 0.126


PUBLISHED = [("cancer1", 1.38), ("diabetes1", 24.10), ("thyroid1", 2.38)]


@pytest.mark.parametrize(("name", "published"), PUBLISHED)
@pytest.mark.slow
def test_proben1_with_rprop(fast_device, name, published, reference_data):
    lines = (reference_data / "proben1" / f"{name}.dt").read_text().splitlines()
    bool_in, real_in, _, _, training, validation, _ = (int(line.partition("=")[2]) for line in lines[:7])
    inputs, table = bool_in + real_in, np.loadtxt(lines[7:])
    parts = [(part[:, :inputs], part[:, inputs:]) for part in np.split(table, [training, training + validation])]
    sizes = [inputs, 16, table.shape[1] - inputs]
    nets = mf.Population(sizes, 60, activation="softsign", output_activation="linear", device=fast_device)
    nets.fit(*parts[0], validation=parts[1], optimizer="rprop", patience=100, epochs=1500)
    x, y = parts[2]
    error = 100 * np.mean(nets.forward(x).argmax(axis=-1) != y.argmax(axis=-1))
    assert error <= published + 0.5
