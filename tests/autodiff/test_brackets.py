"""Searches that narrow a bracket are refused under a derivative, and other loops are not."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec
from letrec import grad, stop_gradient

GOLDEN = (math.sqrt(5) - 1) / 2


def excess(x, a):
    return x**3 - a


def bisect(f, low, high):
    while high - low > 1e-12:
        middle = (low + high) / 2
        if f(middle) > 0:
            high = middle
        else:
            low = middle
    return (low + high) / 2


def passed_in(a):
    return bisect(lambda x: excess(x, a), 0.0, a + 1)


def from_ints_with_an_exit(a):
    low, high, at_low = 0, 10, excess(0, a)
    for _ in range(60):
        middle = low + 0.5 * (high - low)
        value = excess(middle, a)
        if abs(value) < 1e-12:
            return middle
        if np.sign(value) == np.sign(at_low):
            low, at_low = middle, value
            continue
        high = middle
    return middle


def recursive(a, low=0.0, high=10.0):
    middle = (low + high) / 2
    if high - low < 1e-12:
        return middle
    if excess(middle, a) * excess(low, a) < 0:
        return recursive(a, low, middle)
    return recursive(a, middle, high)


def in_a_tuple(a):
    bracket = 0.1, 10.0
    for _ in range(60):
        middle = math.sqrt(bracket[0] * bracket[1])
        bracket = (middle, bracket[1]) if middle**3 < a else (bracket[0], middle)
    return bracket[1]


@dataclass
class Bracket:
    low: float
    high: float

    def narrow(self, a, times):
        middle = (self.low + self.high) / 2
        if excess(middle, a) < 0:
            self.low = middle
        else:
            self.high = middle
        return self.narrow(a, times - 1) if times else middle


def in_an_object(a):
    return Bracket(0.0, 10.0).narrow(a, 60)


def in_a_list(a):
    bracket = [0.0, 10.0]
    while bracket[1] - bracket[0] > 1e-12:
        middle = (bracket[0] + bracket[1]) / 2
        if excess(middle, a) < 0:
            bracket[0] = middle
        else:
            bracket[1] = middle
    return bracket[0]


def on_arrays(a):
    low, high = np.zeros(12), np.full(12, 10.0)
    for _ in range(60):
        middle = 0.5 * (low + high)
        below = excess(middle, a) < 0
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low.mean()


def under_masks(a):
    low, high = np.zeros(12), np.full(12, 10.0)
    for _ in range(60):
        middle = 0.5 * (low + high)
        below = excess(middle, a) < 0
        low[below] = middle[below]
        high[~below] = middle[~below]
    return low.mean()


def halving_a_step(a):
    x, step = 0.0, 10.0
    for _ in range(60):
        step *= 0.5
        if excess(x + step, a) <= 0:
            x += step
    return x


def stepping_either_way(a):
    x, step = 5.0, 5.0
    while step > 1e-12:
        step /= 2
        x += step if excess(x, a) < 0 else -step
    return x


def golden_section(a):
    low, high = 0.0, 10.0
    c, d = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
    at_c, at_d = excess(c, a) ** 2, excess(d, a) ** 2
    while high - low > 1e-12:
        if at_c < at_d:
            high, d, at_d = d, c, at_c
            c = high - GOLDEN * (high - low)
            at_c = excess(c, a) ** 2
        else:
            low, c, at_c = c, d, at_d
            d = low + GOLDEN * (high - low)
            at_d = excess(d, a) ** 2
    return low


def ternary(a):
    low, high = 0.0, 10.0
    for _ in range(100):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        if abs(excess(left, a)) < abs(excess(right, a)):
            high = right
        else:
            low = left
    return low


def at_an_index(a):
    bracket = np.array([0.0, 10.0])
    for _ in range(60):
        middle = bracket.mean()
        bracket[int(middle > a / middle**2)] = middle
    return bracket[0]


def by_weights(a):
    low, high = np.zeros(12), np.full(12, 10.0)
    for _ in range(60):
        middle = (low + high) / 2
        below = excess(middle, a) < 0
        low, high = below * middle + (1 - below) * low, below * high + (1 - below) * middle
    return low.mean()


def by_signs(a):
    x, step = 5.0, 5.0
    for _ in range(60):
        step /= 2
        x -= step * np.sign(excess(x, a))
    return x


def by_digits(a):
    x, step = 0.0, 1.0
    for _ in range(14):
        while excess(x + step, a) <= 0:
            x += step
        step /= 10
    return x


def from_the_last_root(a):
    x = 1.0
    for _ in range(20):
        x = bisect(lambda x: excess(x, a), x - 9, x + 9) * a / 8
    return x


def by_powers(a):
    x = 1.3
    for k in range(55):
        x -= np.sign(excess(x, a)) * 0.5**k
    return x


def by_signed_fractions(a):
    x = 1.3
    for k in range(55):
        x -= np.sign(excess(x, a)) * a / 2**k
    return x


def by_bits(a):
    x = 0.0
    for k in range(55):
        if excess(x + 4 * 2.0**-k, a) < 0:
            x += 4 * 2.0**-k
    return x


def on_finer_grids(a):
    low, high = 0.0, 4.3
    for _ in range(14):
        grid = np.linspace(low, high, 11)
        k = np.argmax(excess(grid, a) > 0)
        low, high = grid[k - 1], grid[k]
    return low


def around_the_best_point(a):
    low, high = 0.0, 4.3
    for _ in range(14):
        grid = np.linspace(low, high, 21)
        best, spacing = grid[np.argmin(excess(grid, a) ** 2)], grid[1] - grid[0]
        low, high = best - spacing, best + spacing
    return best


def zooming(a):
    x, width = 2.3, 2.0
    for _ in range(14):
        grid = x + width * np.linspace(-1, 1, 21)
        x, width = grid[np.argmin(excess(grid, a) ** 2)], width / 10
    return x


def clamped(a):
    low, high = 0.0, 10.0
    for _ in range(60):
        middle = np.maximum((low + high) / 2, 1e-9)
        low, high = (middle, high) if excess(middle, a) < 0 else (low, middle)
    return low


def by_means(a):
    low, high = 0.0, 10.0
    for _ in range(60):
        middle = np.mean([low, high])
        low, high = (middle, high) if excess(middle, a) < 0 else (low, middle)
    return low


def shrinking_slowly(a):
    x, step = 0.0, 2.0
    for _ in range(100):
        x = x + step if excess(x, a) < 0 else x - step
        step *= 0.7
    return x


def turning_slowly(a):
    x, step = 0.0, 2.0
    for _ in range(100):
        x += step if excess(x, a) < 0 else -step
        step /= 1.5
    return x


def trying_ahead(a):
    x = 0.0
    for k in range(100):
        if excess(ahead := x + 0.7**k, a) < 0:
            x = ahead
    return x


def between_ints(a):
    low, high = 0, 10**12
    while high - low > 1:
        middle = (low + high) // 2
        if excess(middle * 1e-11, a) < 0:
            low = middle
        else:
            high = middle
    return low * 1e-11


def damped(a):
    x = passed_in(a)
    return x - 0.5 * excess(x, a) / (3 * x * x)


def by_decades(a):
    low, high = 1e-3, 1e3
    for _ in range(60):
        middle = 10 ** ((math.log10(low) + math.log10(high)) / 2)
        low, high = (low, middle) if excess(middle, a) > 0 else (middle, high)
    return low


def by_harmonic_steps(a):
    x = 1.98
    for k in range(1, 10_000):
        x += -0.01 / k if excess(x, a) > 0 else 0.01 / k
    return x


def by_compass(a):
    x, step = 0.3, 1.0
    while step > 1e-10:
        if abs(excess(x + step, a)) < abs(excess(x, a)):
            x += step
        elif abs(excess(x - step, a)) < abs(excess(x, a)):
            x -= step
        else:
            step /= 2
    return x


RATIOS = np.full(100, 0.6)


def by_given_ratios(a):
    x, step = 0.0, 2.0
    for ratio in RATIOS:
        x += -step if excess(x, a) > 0 else step
        step *= ratio
    return x


def by_scanning(a):
    low, high = 0.0, 4.3
    for _ in range(14):
        grid, k = np.linspace(low, high, 11), 1
        while k < 10 and excess(grid[k], a) < 0:
            k += 1
        low, high = grid[k - 1], grid[k]
    return low


def by_equal_areas(a):
    low, high = 0.0, 3.0
    for _ in range(50):
        middle = math.acos((math.cos(low) + math.cos(high)) / 2)
        low, high = (middle, high) if excess(middle, a) < 0 else (low, middle)
    return low


SEARCHES = [
    passed_in, from_ints_with_an_exit, recursive, in_a_tuple, in_an_object, in_a_list, on_arrays,
    under_masks, halving_a_step, stepping_either_way, golden_section, ternary, at_an_index,
    by_weights, by_signs, by_digits, from_the_last_root, by_powers, by_signed_fractions, by_bits,
    on_finer_grids, around_the_best_point, zooming, clamped, by_means, shrinking_slowly,
    trying_ahead, between_ints, damped, turning_slowly, by_decades, by_harmonic_steps, by_compass,
    by_given_ratios, by_scanning, by_equal_areas,
]  # fmt: skip


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_is_refused(search, interpreted):
    assert search(8.0) == pytest.approx(2)
    with pytest.raises(letrec.CompileError, match=r"(?s)bracketing.*test_brackets.*stop_gradient"):
        grad(interpreted(search))(8.0)


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f: letrec.jvp(f, (8.0,), (1.0,)),
        lambda f: letrec.vjp(f, 8.0)[1](1.0),
        lambda f: letrec.hessian(f)(8.0),
        lambda f: grad(lambda a: grad(lambda b: b * f(a))(1.0))(8.0),
    ],
)
def test_every_derivative_refuses_a_search(derivative):
    with pytest.raises(letrec.CompileError, match="bracketing"):
        derivative(passed_in)


def repaired(a):
    x = stop_gradient(passed_in(a))
    return x - excess(x, a) / grad(excess)(x, a)


def polished(a):
    x = passed_in(a)
    return x - excess(x, a) / (3 * x * x)


def polished_with_a_factor(a):
    x = passed_in(a)
    return x - 0.5 * excess(x, a) / (0.5 * (3 * x * x))


def backtracking(a):
    x = 0.0
    for _ in range(30):
        slope, step = 2 * (x - a), 1.0
        while (x - step * slope - a) ** 2 > (x - a) ** 2 - 0.3 * step * slope**2 + 1e-30:
            step /= 2
        x -= 0.9 * step * slope
    return x


def regula_falsi(a):
    low, high = 1.0, 3.0
    while True:
        x = high - excess(high, a) * (high - low) / (excess(high, a) - excess(low, a))
        if abs(excess(x, a)) < 1e-12:
            return x
        low, high = (x, high) if excess(x, a) < 0 else (low, x)


def guarded_newton(a):
    low, high, x = 0.0, 10.0, 0.1
    for _ in range(30):
        low, high = (x, high) if excess(x, a) < 0 else (low, x)
        x -= excess(x, a) / (3 * x * x)
        x = x if low <= x <= high else (low + high) / 2
    return x


def as_an_index(a):
    return (np.arange(5.0) * a)[int(passed_in(a) + 0.5)]


def of_a_constant(a):
    return a * bisect(lambda x: excess(x, 2.0), 0.0, 2.0) if a > 0 else a


def finding_a_cell(a):
    low, high = 0.0, 21.0
    for _ in range(4):
        middle = (low + high) / 2
        low, high = (middle, high) if middle < a else (low, middle)
    return (a - low) / (high - low)


def quadrature(a, low=0.0, high=1.0):
    middle = (low + high) / 2
    fine = math.sin(a * middle) * (high - low)
    if abs((math.sin(a * low) + math.sin(a * high)) / 2 * (high - low) - fine) < 1e-3:
        return fine
    return quadrature(a, low, middle) + quadrature(a, middle, high)


def step_control(a):
    t, h, y = 0.0, 0.5, 1.0
    while t < 1:
        h = min(h, 1 - t)
        change = h * math.cos(a * t) * y
        if abs(change) < 0.05:
            t, y, h = t + h, y + change, h * 1.5
        else:
            h /= 2
    return y + t


def relaxation(a):
    u = np.linspace(0, a, 12) ** 2
    for _ in range(5):
        for i in range(1, 11):
            mean = (u[i - 1] + u[i + 1]) / 2
            if abs(mean - u[i]) > 1e-3:
                u[i] = mean
    return u[4]


def bouncing(a):
    x, v = a, 0.0
    for _ in range(50):
        x, v = x + 0.1 * v, v - 0.1 * x
        if x + 0.1 * v < 0:
            v = -0.9 * v
    return x


def discounted(a):
    wealth, total = a, 0.0
    for k in range(20):
        wealth *= 0.9
        if wealth > 2:
            total += wealth * 0.5**k
    return total


def widening(a):
    reach = 0.0
    for k in range(20):
        if excess(reach, a) < 0:
            reach += 2.0**k
    return reach * a


def sliding(a):
    x, v = a / 10, 0.3
    for _ in range(50):
        if x * a < 20:
            x += v
        v *= 0.95
    return x * a


def interpolating(a):
    low, high = 0, 64
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if middle * 0.25 < a else (low, middle)
    return math.sin(low * 0.25) + (a - low * 0.25) * math.cos(low * 0.25)


def affordable(a):
    low, high = 0, 64
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if middle * a < 100 else (low, middle)
    return low * a


def saturating(a):
    level, flow = a / 10, 0.0
    for _ in range(30):
        if level * a > 3:
            flow = np.minimum(flow + 0.1 * level, 0.5)
            level = np.maximum(level - 0.1 * flow, 0.0)
    return level


def network(a):
    def impedance(depth):
        if depth == 0:
            return complex(a, 0)
        parts = [1 / (1j * a), impedance(depth - 1)]
        return 1 / sum(1 / part for part in parts) if depth % 2 else sum(parts)

    return abs(impedance(3))


LOOPS = [
    repaired, regula_falsi, guarded_newton, as_an_index, of_a_constant, finding_a_cell, quadrature,
    step_control, relaxation, bouncing, polished, backtracking, discounted, widening,
    sliding, interpolating, affordable, saturating, polished_with_a_factor, network,
]  # fmt: skip


@pytest.mark.parametrize("loop", LOOPS)
def test_another_loop_has_its_slope(loop, interpreted):
    expected = (loop(8.3 + 1e-5) - loop(8.3 - 1e-5)) / 2e-5
    assert grad(interpreted(loop))(8.3) == pytest.approx(expected, rel=1e-5)
