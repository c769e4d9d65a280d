"""Mapping the pages of new host arrays ahead of time. The system takes longer over that than a copy into them does."""

import mmap
from collections.abc import Iterable

import numpy as np

from .. import _lang as lang
from .._backends import Memory, cpu_device
from .._lang import I32, I64
from .._sizes import ceil_div

_LEAST_BYTES = 2**25  # that are worth waking threads, and a compile
_LANES = 16


def _touch_pages() -> None:
    for page, is_real in lang.Team(1).problems(lang.constant(0, I32), lang.scalar("pages", I32)):
        with lang.when(is_real):
            lang.buffer("words", I32).atomic_add(page.to(I64) * (mmap.PAGESIZE // 4), 0)


def touch(arrays: Iterable[np.ndarray]) -> None:
    """On the CPU's threads. Adding zero atomically loses nothing that others write meanwhile."""
    for array in arrays:
        if array.nbytes >= _LEAST_BYTES:
            pages = array.nbytes // mmap.PAGESIZE
            args = {"words": Memory.of(array), "pages": pages}
            cpu_device()._queue().launch((_touch_pages, _LANES), ceil_div(pages, _LANES), args, work=array.nbytes)
