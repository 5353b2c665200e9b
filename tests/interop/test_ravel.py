"""`ravel`, which gives a structure to a library that takes one vector."""

import pickle

import numpy as np
import pytest
from support import assert_same

import letrec


def test_ravel_and_its_inverse_are_the_same_in_compiled_code(target):
    def shifted(value, by):
        flat, unravel = letrec.ravel(value)
        return flat, unravel(flat + by)

    def build(a, b, c, d, e, f):
        return {"z": [np.float32([[a], [b]]).T, np.float32([[c]])], "a": (d, 7, complex(e, f))}

    for function in (shifted, letrec.jit(shifted, target=target)):
        got = function(build(1, 2, 3, 4.0, 5, 6), 10 * np.arange(6))
        assert_same(got, (np.arange(1.0, 7), build(1, 12, 23, 34.0, 45, 56)))


def test_the_inverse_shares_nothing_checks_its_argument_and_pickles():
    flat, unravel = letrec.ravel(value := [np.ones(2)])
    value.append(np.ones(3))
    assert not np.shares_memory(flat, value[0])
    assert not np.shares_memory(flat, unravel(flat)[0])
    assert_same(pickle.loads(pickle.dumps(unravel))([1, 2]), [np.array([1.0, 2.0])])
    for wrong in (np.ones(3), np.ones((1, 2))):
        with pytest.raises(ValueError, match="a vector of 2 floats is needed, not shape"):
            unravel(wrong)
