"""Arithmetic on lengths."""

from collections.abc import Iterator


def ceil_div(length: int, size: int) -> int:
    """How many pieces of `size` cover `length`."""
    return -(-length // size)


def round_up(length: int, size: int) -> int:
    return ceil_div(length, size) * size


def spans(length: int, most: int) -> Iterator[tuple[int, int]]:
    """Where each piece of `length` starts and stops. All but the last hold `most`."""
    return ((first, min(first + most, length)) for first in range(0, length, most))


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


def power_below(at_most: int) -> int:
    """The largest power of two up to `at_most`, and at least one."""
    return 1 << (max(at_most, 1).bit_length() - 1)
