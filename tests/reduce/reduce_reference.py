"""NumPy in float64 as the reference, and seeded arrays of every shape, stride and type."""

import dataclasses
import warnings

import numpy as np
from devices import device_names
from long_double import needs_more_digits_than

import manyfit as mf
from manyfit._arrays import to_numpy
from manyfit._planning import override
from manyfit._reduce.plan import choice, walks

PLAIN = ["sum", "mean", "var", "std", "min", "max", "argmin", "argmax"]
OPERATIONS = PLAIN + [f"nan{name}" for name in PLAIN]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f4", "f4", "f8", ">f4", ">i2", "c8", "c16"]
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 100, 127, 129, 255, 256, 257, 1000, 1025, 2049, 4100, 70_001]


def numpy_result(operation, a, axis, **options):
    """NumPy's answer, also for the tuples of axes that its argmax lacks."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if "arg" not in operation or not isinstance(axis, tuple):
            return np.asarray(getattr(np, operation)(a, axis, **options))
        axes = sorted(each % a.ndim for each in axis)
        last = np.moveaxis(a, axes, range(a.ndim - len(axes), a.ndim))
        found = getattr(np, operation)(last.reshape(*last.shape[: a.ndim - len(axes)], -1), -1)
        return np.expand_dims(found, tuple(axes)) if options.get("keepdims") else np.asarray(found)


def assert_agrees(got, operation, a, axis, **options):
    """Exactly, or for rounded results within 4 ulp of the sum of sizes; a variance within 32 ulp of itself."""
    got, plain = to_numpy(got), numpy_result(operation, a, axis, **options)
    assert (got.shape, got.dtype) == (plain.shape, plain.dtype.newbyteorder("="))
    name = operation.removeprefix("nan")
    if got.dtype.kind not in "fc" or name in ("min", "max"):
        np.testing.assert_array_equal(got, plain)
        return
    a = a.astype(float) if a.dtype.kind in "iu" else a  # as in NumPy, a large integer is rounded first
    needs_more_digits_than(got.dtype)
    wide = a.astype(np.clongdouble if a.dtype.kind == "c" else np.longdouble)
    options.pop("dtype", None)
    exact = numpy_result(operation, wide, axis, **options)
    size = 8 * exact if name in ("var", "std") else numpy_result(operation, abs(wide), axis, **options)
    limits = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        is_special = ~np.isfinite(rounded)
        np.testing.assert_array_equal(got[is_special], rounded[is_special])
        ulps = abs(got - exact) / (limits.eps * size + limits.smallest_subnormal)
    assert ulps[~is_special].max(initial=0) <= (0.51 if got.dtype == np.float16 else 4)


def check(operation, a, axis, device, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mean of empty|Degrees of freedom|All-NaN")
        got = getattr(mf, operation)(a, axis, device=device, **options)
    assert_agrees(got, operation, to_numpy(a), axis, **options)
    return got


def random_values(rng, shape, dtype):
    """Coarse enough for ties."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        extremes = rng.integers(limits.min, limits.max, 50, dtype.newbyteorder("="), endpoint=True)
        return np.asarray(rng.choice(extremes, shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.3)
    values = rng.normal(0.3, 1, shape).round(1) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def random_case(seed):
    """An operation, a base array, an index and an order of axes that make a view of it, and the axes to reduce."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(DTYPES))
    operation = str(rng.choice(["sum", "mean", "nansum", "nanmean"] if dtype.kind == "c" else OPERATIONS))
    shape, room = [], 300_000
    for _ in range(rng.integers(1, 5)):
        shape.append(int(rng.choice([n for n in LENGTHS if n <= room])))
        room //= shape[-1]
    rng.shuffle(shape)
    cuts = [slice(None)] * 6 + [slice(None, None, -1), slice(None, None, 2), slice(0, None), slice(1, None)]
    index = tuple(cuts[rng.integers(len(cuts))] if n > 1 else slice(None) for n in shape)
    base = random_values(rng, shape, dtype)
    if dtype.kind in "fc" and (operation.startswith("nan") or rng.random() < 0.3):
        base[rng.random(shape) < (0.2 if operation.startswith("nan") else 2 / base.size)] = np.nan
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    axes = tuple(int(k) - len(shape) * int(rng.integers(2)) for k in np.flatnonzero(rng.random(len(shape)) < 0.55))
    axis = axes[0] if len(axes) == 1 else axes or None
    if operation.startswith("nanarg") and dtype.kind == "f":
        view = base[index].transpose(order)
        view[np.broadcast_to(np.isnan(view).all(axis, keepdims=True), view.shape)] = 1
    return operation, base, index, order, axis, bool(rng.random() < 0.2)


def check_random_case(seed, device):
    """Odd seeds slice the array on the device, where it is then unaligned or has gaps."""
    operation, base, index, order, axis, keepdims = random_case(seed)
    if seed % 2:
        view = mf.to_device(base, device)[index]._view
        a = mf.DeviceArray(view.transpose(order))
    else:
        a = base[index].transpose(order)
    check(operation, a, axis, device, keepdims=keepdims)


def forced(tuning=None, **limits):
    """Plan with other constants and other `limits` on pieces, so that small arrays take the paths of large ones."""

    def tuned(target):
        return dataclasses.replace(choice.tuning_for.__wrapped__(target), **tuning or {})

    return override({choice.tuning_for: tuned, choice.limits: lambda: choice.Limits(**limits)})


def forced_walks(limits=None, **tuning):
    """Likewise for quantiles and groups."""

    def tuned(target):
        return dataclasses.replace(walks.walk_tuning_for.__wrapped__(target), **tuning)

    return override({walks.walk_tuning_for: tuned, choice.limits: lambda: choice.Limits(**limits or {})})


SMALL_WALKS = {"network": 8, "slots": 4, "longest_bisected": 64, "least_part": 256, "segment": 8, "lanes": 16}
SMALL_LIMITS = {"upload_bytes": 2**15, "scratch_bytes": 2**17}


def random_view(rng, dtypes, device, room=40_000, gaps=0.0):
    """An array with any strides and a share of NaN, perhaps on the device, and the same in NumPy."""
    dtype, shape = np.dtype(rng.choice(dtypes)), []
    for _ in range(rng.integers(1, 4)):
        shape.append(int(rng.choice([n for n in LENGTHS if n <= room])))
        room //= shape[-1]
    rng.shuffle(shape)
    base = random_values(rng, shape, dtype)
    if dtype.kind == "f" and rng.random() < 0.5:  # without ties
        base = rng.normal(size=shape).astype(dtype)
    if dtype.kind in "fc":
        base[rng.random(shape) < (gaps or rng.choice([0, 2 / base.size]))] = np.nan
    cuts = [slice(None)] * 5 + [slice(None, None, -1), slice(None, None, 2), slice(1, None)]
    index = tuple(cuts[rng.integers(len(cuts))] if n > 1 else slice(None) for n in shape)
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    a = base[index].transpose(order)
    return (mf.DeviceArray(mf.to_device(base, device)[index]._view.transpose(order)) if rng.random() < 0.5 else a), a


def random_axes(rng, ndim):
    axes = tuple(map(int, np.flatnonzero(rng.random(ndim) < 0.55)))
    return axes[0] if len(axes) == 1 else axes or None


def random_broadcast(rng, shape):
    return tuple(n if rng.random() < 0.7 else 1 for n in shape)


def further_seeds(first, stop):
    """Each compiles kernels of its own, so only the CPU takes them all."""
    return [(name, seed) for name in device_names() for seed in range(first, stop if name == "cpu" else first + 20)]
