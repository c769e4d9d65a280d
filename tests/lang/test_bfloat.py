"""Products by way of bfloat16 drop no bit, on tensor cores and in their stand-in."""

import numpy as np
import pytest
from kernels import run

from manyfit import _lang as lang
from manyfit._lang import F32, U8, U32
from manyfit._lang.tensor_cores import bfloat


def product(binary):
    row, quarter = lang.lane() >> 2, lang.lane() & 3

    def eight(name, line):
        return [lang.buffer(name, F32)[line * 32 + quarter * 8 + k] for k in range(8)]

    right = [bfloat.from_byte(lang.buffer("b", U8)[lang.lane()].to(U32))] if binary else bfloat.split(eight("b", row))
    (totals,) = bfloat.multiply(bfloat.left_factor(eight("a", row * 2), eight("a", row * 2 + 1)), [right])
    for k, total in enumerate(totals):
        lang.buffer("out", F32)[(row * 2 + k % 2) * 8 + quarter * 2 + k // 2] = total


@pytest.mark.parametrize("binary", [True, False])
def test_a_product_has_the_accuracy_of_float32(device, binary):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(16, 32)) * 10.0 ** rng.integers(-20, 20, (16, 1))).astype("f4"), rng.random((8, 32), "f4")
    b = b.round() if binary else b
    b[0] = np.arange(32) == 13
    out, given = np.zeros((16, 8), "f4"), np.packbits(b > 0, bitorder="little") if binary else b
    run(device, product, binary, lanes=32, a=a, b=given, out=out)
    np.testing.assert_array_equal(out[:, 0], a[:, 13])
    assert (abs(out - a.astype(float) @ b.T) <= 2.0**-22 * (abs(a) @ b.T)).all()


def words(count):
    for k, word in enumerate(lang.buffer("bytes", U8).words(lang.pin(lang.lane()) * (4 * count), count)):
        lang.buffer("out", U32)[lang.lane() * count + k] = word


@pytest.mark.parametrize("count", [1, 4])
def test_bytes_are_read_as_words(device, count):
    given, out = np.random.default_rng(0).integers(256, size=32 * count, dtype="u1"), np.zeros(8 * count, "u4")
    run(device, words, count, lanes=8, bytes=given, out=out)
    np.testing.assert_array_equal(out, given.view("<u4"))
