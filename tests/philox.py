"""manyfit's random numbers in NumPy, from their documented layout. All arguments broadcast."""

import numpy as np

MASK = np.uint64(2**32 - 1)


def philox(counter, key):
    """Philox 4x32-10: four uint32 words along a new last axis."""
    a, b, c, d, first, second = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in (*counter, *key)))
    for _ in range(10):
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (q >> 32) ^ b ^ first, q & MASK, (p >> 32) ^ d ^ second, p & MASK
        first, second = (first + 0x9E3779B9) & MASK, (second + 0xBB67AE85) & MASK
    return np.stack([a, b, c, d], axis=-1).astype(np.uint32)


def words(seed, purpose, model, step, block):
    step = np.asarray(step, np.uint64)
    last = (np.asarray(purpose, np.uint64) << 24) + (step >> 32)
    return philox((block, step & MASK, model, last), (seed % 2**32, seed >> 32))


def uniforms(seed, purpose, model, step, block):
    return (words(seed, purpose, model, step, block) >> 8) * 2.0**-24


def shuffle(seed, purpose, model, step, length):
    """The order of `range(length)`, along a new last axis."""
    keys = np.concatenate([words(seed, purpose, model, step, block) for block in (0, 1)], axis=-1).astype(np.uint64)
    bits = max((length - 1).bit_length() // 2, 2)
    rows = max(-(-length // 2**bits), 4)

    def hashed(word):
        word = word * 0x7FEB352D & MASK
        return (word ^ (word >> 15)) * 0x846CA68B & MASK

    def move(cell):
        high, low = cell >> bits, cell % 2**bits
        for k in range(0, 8, 2):
            high = (high + (hashed(low ^ keys[..., k, None]) * rows >> 32)) % rows
            low = low ^ (hashed(high ^ keys[..., k + 1, None]) >> (32 - bits))
        return high << bits | low

    cell = move(np.arange(length, dtype=np.uint64))
    while (cell >= length).any():
        cell = np.where(cell >= length, move(cell), cell)
    return cell.astype(np.int64)
