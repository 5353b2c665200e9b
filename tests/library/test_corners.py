"""Corners of NumPy's conversions, and the two uses that letrec stops at instead."""

import numpy as np
import pytest
from support import agrees

import letrec


def test_some_functions_wrap_a_number_that_does_not_fit(target):
    def wrap(small, number, real):
        mask = small > 1
        filled = (
            np.full(2, real, np.uint8),
            np.full_like(small, real),
            np.pad(small, 1, constant_values=number),
        )
        chosen = np.where(mask, number, small), np.select([mask], [small], number)
        return filled, chosen, np.choose(mask * 1, [small, number])

    small = np.array([1, 2], np.uint8)
    agrees(wrap, target, (small, 300, 300.5), (small, -1, 7.0))
    agrees(lambda x: np.full(2, x, int), target, (np.nan,), (1e30,))
    agrees(lambda a, n: np.putmask(a, a > 0, n), target, (small, 300), (small, 3))


def test_no_handler_hides_what_numpy_would_have_allowed():
    def write(a):
        try:
            np.broadcast_arrays(a, np.ones((2, 2)))[0][0, 0] = 5
        except ValueError:
            return None

    def cross(a):
        try:
            return np.cross(a, a)
        except ValueError:
            return None

    with pytest.raises(ValueError, match="copy the results of `broadcast_arrays`"):
        letrec.jit(write, target="interpret")(np.ones(2))
    with pytest.raises(ValueError, match="pad them with zeros"):
        agrees(cross, "interpret", (np.ones(4),))(np.ones(2))
