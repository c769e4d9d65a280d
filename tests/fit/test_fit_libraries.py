"""Other libraries' arrays go in without a copy, in order on their stream, and come back in kind."""

import numpy as np
import pytest
from fit_reference import arcs, decay, decays
from libraries import LIBRARIES, to_library
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._arrays import View, to_numpy

P0 = (80, 1.2, 8)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.slow_on_pocl
def test_results_are_of_the_datas_kind(device, library, monkeypatch):
    t, y = decays(70, 20, dtype="f4")
    years = t + 2000
    calls = [
        (y, lambda data: mf.curve_fit(decay, to_library(t, library, device), data, P0, where=np.arange(70) > 0)),
        (y, lambda data: mf.curve_fit("a + b*x + c*x**2", years, data)),
        (arcs(1, 70_000)[0].astype("f4"), mf.fit_circle),
    ]
    for array, call in calls:
        data = to_library(array, library, device)
        with monkeypatch.context() as patch:
            if device != "cpu":
                on_host = View.numpy
                patch.setattr(View, "numpy", lambda view, f=on_host: pytest.fail("a copy") if view.queue else f(view))
            fit = call(data)
        assert fit.device == device
        for result in (fit.params, fit.covariance, fit.status, fit.success, fit[fit.names[0]]):
            assert (type(result), result.device) == (type(data), data.device)
        expected = call(array)
        assert_allclose(to_numpy(fit.params), expected.params, rtol=1e-4)
        assert fit.to_frame().status.tolist() == expected.to_frame().status.tolist()
    curves = calls[0][1](to_library(y, library, device))
    assert type(curves.at[3].predict(t)) is type(data)


def test_pytorchs_stream_orders_the_fit(device):
    t, y = decays(1000, 20, dtype="f4")
    source = to_library(y, "torch", device)
    if device == "cpu":
        pytest.skip("a CPU has no streams")
    import torch

    expected, data, side = mf.curve_fit(decay, t, source, P0).params, torch.zeros_like(source), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        data.copy_(source)
        doubled = 2 * mf.curve_fit(decay, t, data, P0).params
    side.synchronize()
    assert torch.equal(doubled, 2 * expected)


def test_cupys_stream_orders_the_fit_and_another_librarys_input(device):
    t, y = decays(1000, 20, dtype="f4")
    source, late = to_library(y, "cupy", device), to_library(0 * t, "torch", device)
    import cupy
    import torch

    expected, times, data = mf.curve_fit(decay, t, source, P0).params.get(), torch.tensor(t, device=device), 0 * source
    wait = cupy.RawKernel('extern "C" __global__ void w() { for (int i = 0; i < 200; i++) __nanosleep(500000); }', "w")
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        wait((1,), (1,), ())
        data += source
        torch.cuda._sleep(600_000_000)
        late.copy_(times)
        assert_array_equal(mf.curve_fit(decay, late, data, P0).params.get(), expected)
