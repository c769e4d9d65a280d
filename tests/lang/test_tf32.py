"""Products on tensor cores, and their stand-in elsewhere, keep float32's accuracy."""

import numpy as np
from kernels import run

from manyfit import _lang as lang
from manyfit._lang import F32
from manyfit._lang.tensor_cores import tf32


def product():
    row, column = tf32.row_and_column()
    a, b, out = (lang.buffer(name, F32) for name in ("a", "b", "out"))
    first = row * 8 + column

    def block(array, number):
        return [array[first + (64 * number + k)] for k in range(2)]

    left = [tf32.split(block(a, number), may_be_infinite=True) for number in range(2)]
    (totals,) = tf32.products([left], [[tf32.split(block(b, 0))]])
    for k, value in enumerate([*totals[0], *totals[1]]):
        out[first + (k // 2 * 64 + k % 2)] = value


def test_a_product_keeps_its_digits_and_its_infinities(device):
    rng = np.random.default_rng(0)
    a, b, out = (rng.normal(size=(rows, 8)).astype(np.float32) for rows in (16, 8, 16))
    a[3, 1], a[9, 7], a[12, 0], b[2, 1] = np.inf, np.nan, 1e37, 2
    exact = a.astype(float) @ b.T
    run(device, product, lanes=32, a=a, b=b, out=out)
    np.testing.assert_array_equal(out[[3, 9]], exact[[3, 9]])
    error, size = (np.delete(each, [3, 9], 0) for each in (out, abs(a) @ abs(b.T)))
    assert (abs(error - np.delete(exact, [3, 9], 0)) <= 2.0**-21 * size).all()
