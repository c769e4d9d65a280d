"""References in long double, which on Windows and on Apple's processors is only a double."""

import numpy as np
import pytest


def needs_more_digits_than(dtype):
    if np.dtype(dtype).kind in "fc" and np.finfo(np.longdouble).eps >= np.finfo(dtype).eps:
        pytest.skip("this platform's long double is too short for the reference")
