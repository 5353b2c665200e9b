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


def test_faults_that_are_small_beside_the_rest(interpreted):
    @interpreted
    def element(x):
        return x[0] ** 2 + stop_gradient(x[1])

    @interpreted
    def output(x):
        return {"pressure": 1e8 * x[0], "share": 0.2 * stop_gradient(x[0])}

    for f, x, place in [(element, [1e3, 1e-3], 1), (element, [1, 1e-14], 1), (output, [1.0], 0)]:
        with pytest.raises(AssertionError, match=rf"by `x\[{place}\]`, forward mode"):
            check_grads(f, (np.array(x),))


def test_a_loop_that_ends_at_a_threshold():
    def landing_speed(gravity):
        height, speed = 10.0, 0.0
        while height > 0:
            speed -= gravity * 1e-3
            height += speed * 1e-3
        return speed

    with pytest.raises(AssertionError, match="the path taken"):
        check_grads(landing_speed, (9.81,), modes=["fwd"])


def test_missing_data_and_a_narrow_domain_are_no_faults(interpreted):
    @interpreted
    def f(x, data, cap):
        assert x <= 1.001
        return min(x * np.nansum(data), cap)

    check_grads(f, (1.0, np.array([2.0, np.nan]), math.inf), modes=["rev"])
