"""Every back end draws the numbers that the documented layout gives."""

import math

import numpy as np
import philox
import pytest
from kernels import lanes_on, run
from scipy import stats

from manyfit import _lang as lang
from manyfit._arrays.checks import checked_seed
from manyfit._lang import F32, F64, I32, I64, U32, U64, random

# Counter, key and result, from the file kat_vectors of Random123 (D. E. Shaw Research).
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
SEED, STEP = 0xFEDCBA9876543210, 2**40 + 5


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN_ANSWERS)
def test_the_reference_gives_the_published_answers(counter, key, expected):
    assert philox.philox(counter, key).tolist() == expected


def stream():
    return random.Stream(lang.scalar("seed", U64), purpose=200, model=lang.group(), step=lang.scalar("step", I64))


def draws():
    place = (lang.group() * lang.Team().size + lang.lane()) * 4
    for k, word in enumerate(stream().words(lang.lane())):
        lang.buffer("words", U32)[place + k] = word
    for name, type in (("single", F32), ("double", F64)):
        for k, number in enumerate(stream().uniforms(lang.lane(), type)):
            lang.buffer(name, type)[place + k] = number


def test_words_and_uniforms_follow_the_layout(device):
    lanes = lanes_on(device)
    words, single, double = (np.zeros((3, lanes, 4), type) for type in (U32, F32, F64))
    run(device, draws, groups=3, seed=SEED, step=STEP, words=words, single=single, double=double)
    where = SEED, 200, np.arange(3)[:, None], STEP, np.arange(lanes)
    np.testing.assert_array_equal(words, philox.words(*where))
    np.testing.assert_array_equal(single, philox.uniforms(*where))
    np.testing.assert_array_equal(double, single)


def orders():
    length = lang.scalar("length", I32)
    shuffle = random.Shuffle(stream(), length)
    for i in lang.Team().share(length):
        lang.buffer("out", I32)[lang.group() * length + i] = shuffle[i]


@pytest.mark.parametrize("length", [1, 2, 15, 16, 17, 250, 1024, 1025, 70_001])
def test_a_shuffle_is_the_documented_permutation(device, length):
    out = np.full((2, length), -1, np.int32)
    run(device, orders, groups=2, seed=SEED, step=STEP, length=length, out=out)
    np.testing.assert_array_equal(out, philox.shuffle(SEED, 200, np.arange(2), STEP, length))
    assert (np.sort(out) == np.arange(length)).all()


@pytest.mark.parametrize("length", [2, 3, 5])
def test_all_short_orders_are_equally_likely(length):
    _, counts = np.unique(philox.shuffle(0, 0, 0, np.arange(12_000), length), axis=0, return_counts=True)
    assert len(counts) == math.factorial(length)
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("length", [16, 40, 250])
def test_places_and_neighbours_are_uniform(length):
    order = philox.shuffle(1, 0, np.arange(4000), 0, length)
    assert stats.chisquare(np.bincount(order[:, 0], minlength=length)).pvalue > 1e-3
    assert stats.chisquare(np.bincount((order[:, 1] - order[:, 0]) % length, minlength=length)[1:]).pvalue > 1e-3


@pytest.mark.parametrize("seed", [-1, 2**64, 0.5, None])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises((TypeError, ValueError), match=r"^seed"):
        checked_seed(seed)
