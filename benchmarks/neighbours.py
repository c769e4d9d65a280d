"""`manyfit.xarray.curve_fit` beside `DataArray.curvefit`."""

import time

import numpy as np

from .harness import Row, case, optional, timed


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


@case("xarray")
def cube(device):
    xr = optional("xarray")
    if xr is None or device != "cpu":
        return []
    from manyfit.xarray import curve_fit

    random, t = np.random.default_rng(0), np.linspace(0, 4, 32)
    clean = decay(t[:, None, None], 100, random.uniform(0.5, 1.5, (250, 400)), 10)
    data = xr.DataArray(random.normal(clean), {"time": t}, ("time", "y", "x"))
    start = {"a": 80, "k": 1, "c": 5}
    began = time.perf_counter()
    theirs = data.curvefit("time", decay, p0=start)
    peer = time.perf_counter() - began
    ours = curve_fit(data, decay, "time", start, device=device)
    for name in start:
        gap = abs(ours[name] - theirs.curvefit_coefficients.sel(param=name)) / ours[f"{name}_stderr"]
        np.testing.assert_array_less(gap, 1e-3)
    seconds = timed(lambda: curve_fit(data, decay, "time", start, device=device))
    work = "100,000 pixels × 32 points, 3 parameters, float64"
    return [Row("xarray", work, seconds, {"curvefit": peer}, 100_000, "fits").against("curvefit", 100)]
