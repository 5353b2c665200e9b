"""The short cuts of a reverse sweep in scalar code and across lanes, beside formulas."""

import math

import numpy as np
import pytest

import letrec


@pytest.mark.parametrize(
    "function, slope, start",
    [
        (math.sin, math.cos, 0.4),
        (math.sin, math.cos, 1e15),
        (math.cos, lambda x: -math.sin(x), -7.0),
        (math.sinh, math.cosh, 0.3),
        (math.cosh, math.sinh, -0.2),
    ],
)
def test_a_slope_that_is_computed_beside_its_function(function, slope, start):
    def iterate(x):
        for _ in range(20):
            x = x * 0.5 + function(x) * 0.2
        return x

    x, product = start, 1.0
    for _ in range(20):
        x, product = x * 0.5 + function(x) * 0.2, product * (0.5 + slope(x) * 0.2)
    assert letrec.value_and_grad(iterate)(start) == (x, pytest.approx(product, 1e-13))


def arm(angles):
    x = y = heading = 0.0
    for angle in angles:
        heading += angle * (1 + x / 100)
        x, y = x + math.cos(heading), y + math.sin(heading)
    return x * y


def test_a_sine_and_a_cosine_are_each_others_slopes():
    angles = np.linspace(0.1, 2, 9)
    letrec.check_grads(arm, (angles,), order=2, modes=["rev"])
    code = letrec.grad(arm).ir(angles, stage="optimize")
    assert code.count(" = sin") == code.count(" = cos") == 1


def test_lanes_that_a_branch_leaves_out_pass_on_nothing():
    def roots(x, scale):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                total += np.sqrt(x[i]) * scale / x[i] + np.log(x[i])
        return total

    x, gradient = np.tile([2.0, 0.0, -1.0, 0.5], 12), letrec.grad(roots, (0, 1))
    assert "vectorised across" in gradient.explain(x, 3.0)
    by_x, by_scale = gradient(x, 3.0)
    expected = [1 / v - 1.5 * v**-1.5 if v > 0 else 0 for v in x]
    np.testing.assert_allclose(by_x, expected, 1e-13)
    assert by_scale == pytest.approx(np.sum(x[x > 0] ** -0.5), 1e-13)


def test_the_pieces_of_a_sum_fill_lanes_that_are_never_given_up():
    def wobble(x):
        total = 0.0
        for i in range(len(x)):
            y = x[i]
            for _ in range(30):
                y = np.sin(4 * y) + np.tanh(y)
            total += y
        return total

    # The orbits are chaotic, so one trip that rounds as scalar code does would show.
    x = np.linspace(0.1, 0.9, 160)
    assert letrec.value_and_grad(wobble)(x)[0] == letrec.jit(wobble)(x)


def searching(x, limit):
    """Ways out of a loop that give its variables as they were, changed, and exchanged."""
    a, b, total = x[0], x[1], 0.0
    for i in range(len(x)):
        if x[i] < 0:
            continue
        c = a * x[i] + math.sin(b)
        if c > limit:
            if i % 2:
                return b * total + a
            a, b = b, a
            break
        for j in range(i):
            if total > 2 * limit:
                return c * b
            total += x[j] * b
        a, b = c, b * c
    return a * b + total * total


@pytest.mark.parametrize("limit", [0.5, 0.9, 1.1, 1.3, 1.7, 99.0])
def test_the_adjoints_of_a_loops_results_enter_by_its_variables(limit):
    x = np.array([0.4, 0.9, -0.2, 0.8, 1.1, 0.6, 1.3, 0.7])
    steps = np.eye(len(x)) * 1e-6
    differences = [(searching(x + h, limit) - searching(x - h, limit)) / 2e-6 for h in steps]
    np.testing.assert_allclose(_searching_gradient(x, limit), differences, 1e-6, 1e-8)


_searching_gradient = letrec.grad(searching)


def branching(v, a, depth):
    p, q, r = math.exp(-a * a), math.tanh(a + v[0]), math.sin(a)
    w = v * p * q * r
    if depth == 0:
        return w
    left = branching(w + v, p * q, depth - 1)
    s, t, u = math.cos(a), math.atan(left[1]), math.log(2 + q)
    return left * s * t * u + branching(left * r, s * u, depth - 1) * math.exp(t)


def test_what_is_saved_ahead_of_a_call_comes_back_after_it():
    letrec.check_grads(lambda v, a: branching(v, a, 3).sum(), (np.linspace(1, 2, 12), 0.6), order=2)


def fluxes(h):
    out = np.zeros(len(h), h.dtype)
    for i in range(len(h) - 4):
        out[i] = np.tanh(h[i + 1] - h[i]) * h[i + 3] + np.sin(h[i + 4])
    return np.sum(out)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanes_add_to_neighbouring_elements(dtype):
    gradient = letrec.grad(fluxes)
    for length in (20, 36, 61):
        h, expected = np.random.default_rng(length).random(length).astype(dtype), np.zeros(length)
        step = np.tanh(h[1:-3] - h[:-4])
        expected[1:-3] += (1 - step**2) * h[3:-1]
        expected[:-4] -= (1 - step**2) * h[3:-1]
        expected[3:-1] += step
        expected[4:] += np.cos(h[4:])
        np.testing.assert_allclose(gradient(h), expected, atol=20 * np.finfo(dtype).eps)
    assert "vectorised across" in gradient.explain(h)


def cholesky(a):
    n = len(a)
    low = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= low[i, k] * low[j, k]
            low[i, j] = np.sqrt(rest) if i == j else rest / low[j, j]
    return np.sum(np.sin(low))


def test_the_reverse_of_a_scalar_sum_takes_the_lanes():
    """On the diagonal, the two rows that a trip adds to are one."""
    a = np.random.default_rng(1).random((30, 30)) + 20 * np.eye(30)
    code = letrec.grad(cholesky).ir
    assert "lanes." not in code(a, stage="optimize")
    assert "lanes." in code(a, stage="vectorize")
    letrec.check_grads(cholesky, (a,), modes=["rev"])


def test_a_zero_cotangent_meets_an_infinite_slope_in_a_scalar_loop():
    def damped(a, x, weights):
        y = 1.0
        for i in range(len(x)):
            y = y * 0.5 + weights[i] * np.tanh(np.log(x[i] * a) * a + y)
        return y

    # Where x is zero, the logarithm and its slope are infinite, and the slope of tanh is zero.
    x, weights = np.array([2.0, 0.0, 0.5]), np.array([1.0, 3.0, 2.0])
    with np.errstate(divide="ignore"):
        expected = (damped(0.7 + 1e-6, x, weights) - damped(0.7 - 1e-6, x, weights)) / 2e-6
    assert letrec.grad(damped)(0.7, x, weights) == pytest.approx(expected, 1e-7)


def test_the_slope_of_a_sum_counts_each_trip_once():
    """The last strip starts early, so some of its lanes repeat trips."""

    def likelihood(x, scale):
        total, spread = x[0] * scale, 1.0
        for i in range(len(x)):
            total -= math.log(1 + math.exp(x[i] * scale))
            spread = math.sin(x[i]) + spread
        return total * spread

    x, gradient = np.linspace(-1, 2, 37), letrec.grad(likelihood)
    total, spread = x[0] * 0.7 - np.sum(np.log1p(np.exp(0.7 * x))), 1 + np.sum(np.sin(x))
    expected = total * np.cos(x) + spread * 0.7 * ((x == x[0]) - 1 / (1 + np.exp(-0.7 * x)))
    assert "vectorised across" in gradient.explain(x, 0.7)
    np.testing.assert_allclose(gradient(x, 0.7), expected, 1e-12)
    letrec.check_grads(lambda x: gradient(x, 0.7), (x,))


def test_the_slope_by_a_divisor_stays_in_range():
    a, b = np.array([1e-310, 1e-309, 1.0, 1e-5]), np.array([1e-3, 1e-5, 1e200, 1e300])
    found = letrec.grad(lambda b: np.sum(np.log(a / b)))(b)
    np.testing.assert_allclose(found, -1 / b, 1e-12)
