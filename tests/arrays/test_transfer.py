"""Arrays reach a kernel, and results come back, whatever their library, layout and size."""

import pickle

import numpy as np
import pytest
from libraries import LIBRARIES, to_library

import manyfit as mf
from manyfit import _lang as lang
from manyfit._arrays import Call, dlpack, pages, to_numpy, transfer
from manyfit._arrays.access import decode, storage_type
from manyfit._planning import override


def doubling(dtype):
    i = lang.group() * lang.Team().size + lang.lane()
    with lang.when(i < lang.scalar("n", lang.I32)):
        stored = lang.buffer("a", storage_type(dtype))[i * lang.scalar("stride", lang.I32)]
        lang.buffer("out", lang.F32)[i] = decode(stored, dtype).to(lang.F32) * 2


def double(a, device):
    def work(queue, inputs, outputs):
        (view,) = inputs
        args = {"n": view.size, "stride": view.strides[0], "a": view.memory, **outputs}
        queue.launch((doubling, 16, view.dtype), -(-view.size // 16), args)

    call = Call(a, device)
    view = call.take(a, "a").view
    call.choose(0, 0, float64=False)
    return call.deliver(call.compute([view], {"out": (view.shape, lang.F32)}, work, view.shape))["out"]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i2", ">u4", "i8", ">f4", ">f8", ">f2"])
def test_kernels_read_every_type_and_byte_order(device, dtype):
    a = np.arange(-50, 50).astype(dtype)[::-3]
    np.testing.assert_array_equal(double(a, device), 2 * a.astype(np.float32))


def test_every_float16_is_read_exactly(device):
    a = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(double(a, device), 2 * a.astype(np.float32))


def test_host_data_stream_in_many_chunks(device):
    a = np.random.default_rng(0).random(9_000_011, np.float32)
    np.testing.assert_array_equal(double(a, device), 2 * a)


@pytest.mark.parametrize("shape", [(), (7,), (3, 5, 4), (2, 1, 30)])
@pytest.mark.parametrize("most", [1, 6, 21, 1000])
def test_boxes_cover_a_shape_in_order(shape, most):
    flat = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    pieces = [(first, np.ravel(flat[box])) for first, box in transfer.boxes(shape, most)]
    assert np.concatenate([piece for _, piece in pieces]).tolist() == flat.ravel().tolist()
    assert all(first == piece[0] and len(piece) <= most for first, piece in pieces)


@pytest.mark.parametrize("shape", [(), (0, 3), (4, 5, 6), (700, 50, 90)])
def test_to_device_and_back(device, shape):
    a = np.random.default_rng(1).random(shape).T
    there = mf.to_device(a, device)
    assert (there.shape, there.dtype, there.device) == (a.shape, a.dtype, device)
    np.testing.assert_array_equal(np.asarray(there), a)


def test_a_device_array_is_a_copy_that_indexes_in_place(device):
    a = np.arange(60.0).reshape(3, 4, 5)
    there, kept = mf.to_device(a, device), a.copy()
    a[:] = 0
    for index in [1, (..., 2), (slice(None, None, -1), -1), (0, 1, 2), (slice(2, 2),)]:
        assert isinstance(there[index], mf.DeviceArray)
        np.testing.assert_array_equal(np.asarray(there[index]), kept[index])
    np.testing.assert_array_equal(there > 7, kept > 7)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(there)), kept)
    with pytest.raises(IndexError):
        there[3]


@pytest.mark.parametrize("library", LIBRARIES)
def test_results_are_of_the_inputs_kind_and_on_its_device(device, library):
    a = to_library(np.arange(100, dtype=np.float32), library, device)[1::3]
    for where in (None, device, "cpu"):
        out = double(a, where)
        assert type(out) is type(a)
        assert out.device == a.device
        np.testing.assert_array_equal(to_numpy(out), 2 * np.arange(100)[1::3])


def test_bfloat16_tensors_with_history(device):
    a = to_library(np.arange(64, dtype=np.float32), "torch", device).bfloat16().requires_grad_()
    np.testing.assert_array_equal(to_numpy(double(a, None)), 2 * np.arange(64))


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_share_a_device_array(device, library):
    to_library(np.zeros(1), library, device)
    a = np.arange(12.0).reshape(3, 4)
    for index in np.s_[:, 1:], np.s_[::-1, ::-2]:
        shared = pytest.importorskip(library).from_dlpack(mf.to_device(a, device)[index])
        np.testing.assert_array_equal(to_numpy(shared), a[index])


def test_dlpack_copies_when_asked_and_never_when_forbidden(device):
    there = mf.to_device(np.arange(6.0), device)
    with pytest.raises(BufferError):
        there[::-1].__dlpack__(copy=False)
    if device.startswith("cuda"):
        shared, copied = (dlpack.view_of(there.__dlpack__(copy=copy), there._view.queue) for copy in (False, True))
        assert there._view.memory.address == shared.memory.address != copied.memory.address
        np.testing.assert_array_equal(copied.numpy(), np.arange(6.0))


def test_a_misaligned_gpu_array_is_refused_before_it_ends_the_context(device):
    whole = to_library(np.zeros(64, np.uint8), "cupy", device)
    skewed = type(whole)((8,), np.float32, whole.data + 1)
    assert float(mf.sum(whole[:32].view(np.float32))) == 0
    with pytest.raises(ValueError, match="not multiples of their size"):
        mf.sum(skewed)


@pytest.mark.parametrize(
    ("bad", "message"),
    [(["1", "2"], "text"), (np.array(["2020"], "M8[D]"), "Convert times"), ([[1, 2], [3]], "array of numbers"),
     (np.array([1, {}]), "must hold numbers")],
)  # fmt: skip
def test_what_is_not_numbers_is_refused_by_name(bad, message):
    with pytest.raises((TypeError, ValueError), match=f"^a .*{message}"):
        mf.to_device(bad, "cpu")


@pytest.mark.slow_on_pocl
def test_a_chunk_passes_through_pinned_memory_in_parts(device):
    t, rng = np.linspace(0, 1, 30), np.random.default_rng(0)
    y, sigma = rng.random((30, 3001)).T, rng.uniform(1, 2, (3001, 30)).astype(np.float32)
    whole = mf.curve_fit("a*x + b", t, y, sigma=sigma, device=device)
    with override({transfer.part_bytes: lambda: 5000, transfer.least_chunk_bytes: lambda: 2**18}):
        cut = mf.curve_fit("a*x + b", t, y, sigma=sigma, device=device)
    for name in ("params", "covariance", "chi2", "status"):
        np.testing.assert_array_equal(getattr(cut, name), getattr(whole, name))


def test_touching_pages_changes_nothing():
    a = np.random.default_rng(0).random(5_000_001)
    kept = a.copy()
    pages.touch([a])
    np.testing.assert_array_equal(a, kept)
