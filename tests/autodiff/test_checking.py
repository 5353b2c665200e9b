"""`check_grads` passes true slopes at any scale, and names the leaf of a false one."""

import math

import numpy as np
import pytest

from letrec import check_grads, custom_jvp, stop_gradient


def test_true_slopes_pass_and_a_small_fault_is_named(interpreted):
    @interpreted
    def f(p, fault):
        hidden = fault * stop_gradient(p["b"][1])
        return 1e4 * p["a"] ** 3, math.sin(1000 * p["b"][0]) + p["b"][1] + hidden

    for a in (0.0, 1e-9, 3.0):
        check_grads(f, ({"a": a, "b": (1.0, 2.0)}, 0), modes=["rev"])
    with pytest.raises(AssertionError, match=r"by `p\['b'\]\[1\]`, reverse mode"):
        check_grads(f, ({"a": 3.0, "b": (1.0, 2.0)}, 1), modes=["rev"])


@pytest.mark.slow
def test_a_slope_that_holds_only_for_the_path_taken(interpreted):
    @interpreted
    def stairs(x):
        return x + math.floor(x * 1e5) / 1e5

    check_grads(stairs, (1.234567,), modes=["fwd"], eps=1e-7)
    with pytest.raises(AssertionError, match=r"the slope 1, .* the path taken"):
        check_grads(stairs, (1.234567,), modes=["fwd"])


@pytest.mark.slow
def test_higher_orders(interpreted):
    square = custom_jvp(lambda x: x * x)
    square.defjvps(lambda dx, y, x: 2 * stop_gradient(x) * dx)
    check_grads(interpreted(square), (np.float32(3),), modes=["rev"])
    with pytest.raises(AssertionError, match=r"reverse mode of reverse mode gives the slope -?0,"):
        check_grads(interpreted(square), (np.float32(3),), order=2, modes=["rev"])
