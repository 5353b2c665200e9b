"""The paths that only long inputs take, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import signal
from support import agrees

import letrec

rng = np.random.default_rng(0)


def awkward_vectors(n):
    values = rng.normal(size=n)
    yield from (values, np.sort(values), -np.sort(values), np.round(values), np.zeros(n))
    yield from (np.where(rng.random(n) < share, np.nan, values) for share in (0.1, 0.9))
    yield np.arange(n) % int(n**0.5) * 1.0  # every sample of it is constant


def test_partition():
    @letrec.jit
    def both(a, kth):
        return np.partition(a, kth), np.argpartition(a, kth)

    for a in (a for n in (47, 50, 333, 5000) for a in awkward_vectors(n)):
        n, ordered = len(a), np.sort(a)
        for kth in [0], [-1], [n // 2], [n - 3, 4, 4], rng.integers(0, n, 3), range(0, n, 7):
            values, order = both(a, np.array(kth))
            np.testing.assert_array_equal(np.sort(order), np.arange(n))
            np.testing.assert_array_equal(a[order], values)
            for k in kth:
                np.testing.assert_array_equal(values[k], ordered[k])
                np.testing.assert_array_equal(np.sort(values[:k]), ordered[:k])


def test_a_derivative_sees_the_same_partition():
    def weighted(a, weights):
        return np.sum(np.partition(a, 70, axis=0) * weights)

    a, weights = rng.normal(size=(2, 300, 2))
    value, slopes = letrec.value_and_grad(weighted)(a, weights)
    assert value == pytest.approx(letrec.jit(weighted)(a, weights))
    assert value == pytest.approx(np.sum(slopes * a))


def test_places_and_runs():
    def use(mask, a):
        places = np.flatnonzero(mask)
        return places, np.delete(a, places), np.insert(a, places[::-1], a[places])

    shares = 0, 0.003, 0.5, 1
    calls = [(rng.random(n) < p, rng.random(n)) for n in (63, 64, 1000) for p in shares]
    agrees(use, "native", *calls)


def test_searching_for_ascending_values():
    def search(knots, x):
        right = np.searchsorted(knots, x, "right")
        return np.searchsorted(knots, x), right, np.interp(x, knots, knots * knots)

    knots = np.arange(40.0)
    values = np.sort(rng.integers(-5, 45, 100)) / 1
    with_nan = np.append(values, np.nan)
    calls = [(knots, values), (knots, values / 2), (knots[:1], values), (knots, with_nan)]
    agrees(search, "native", *calls)


def test_frexp_over_the_whole_range():
    def split(x):
        return np.frexp(x)

    powers = 2.0 ** np.arange(-1074, 1024)
    x = np.concatenate([powers, -np.nextafter(powers, 0), [np.finfo(float).max, np.inf, np.nan]])
    for got, want in zip(letrec.jit(split)(x), split(x), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_frexp_is_undone_with_the_slope_one():
    def again(x):
        return np.sum(np.ldexp(*np.frexp(x)))

    np.testing.assert_array_equal(letrec.grad(again)(np.array([0.0, 0.3, -5.0])), 1)


def test_a_filter_without_feedback():
    def filtered(b, x, state):
        return signal.lfilter(b, 2.0, x, zi=state)

    compiled = letrec.jit(filtered)
    for taps, length in (3, 20), (70, 200), (9, 4):
        args = rng.random(taps), rng.random(length), rng.random(taps - 1)
        args[1][1] = np.inf  # which leaves no trace once it has passed
        for got, want in zip(compiled(*args), filtered(*args), strict=True):
            np.testing.assert_allclose(got, want)


@pytest.mark.parametrize("target", ["interpret", "native"])
def test_a_product_goes_straight_to_its_place_only_if_it_may(target):
    def store(memory, row, step, height):
        out = memory[row : row + 7 * step : step]
        out[:] = memory[:height] @ memory[7:12]
        return memory

    memory = rng.integers(-9, 9, (40, 5)) / 1
    places = (20, 1, 7), (3, 1, 7), (10, 1, 7), (20, 2, 7), (20, 1, 1), (20, 1, 2)
    agrees(store, target, *((memory.copy(), *place) for place in places))
