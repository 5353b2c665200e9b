"""Accuracy over whole ranges, harder matrices, and derivatives where an algorithm branches."""

import math

import numpy as np
import pytest
from library.harness import assert_same, compiled

import letrec


def test_formulas_are_accurate_from_tiny_to_huge():
    function, native = compiled(
        "np.arcsinh(v), np.arccosh(v), np.arctanh(v), np.cbrt(v), np.exp2(v), np.logaddexp(v, 0),"
        " special.expit(v), special.log_expit(v), special.logit(v)"
    )
    sizes = np.concatenate([np.logspace(-300, 300, 601), np.linspace(0, 30, 1201)])
    near = np.logspace(-15, -1, 29)
    v = np.concatenate(
        [sizes, -sizes, *(at + side * near for at in (0.5, 1, 2) for side in (-1, 1))]
    )
    with np.errstate(all="ignore"):
        for ours, theirs in zip(native(v), function(v), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=4e-15, atol=1e-300)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_next_after_is_exact(dtype):
    limits = np.finfo(dtype)
    powers = np.ldexp(dtype(1), np.arange(limits.minexp - limits.nmant, limits.maxexp))
    sizes = np.concatenate([powers, np.nextafter(powers, dtype(0)), powers * dtype(1.3)])
    v = np.concatenate([sizes, -sizes, np.array([np.inf, -np.inf, limits.max], dtype)])
    function, native = compiled("np.nextafter(v, np.inf), np.nextafter(v, -np.inf)")
    with np.errstate(all="ignore"):
        for ours, theirs in zip(native(v), function(v), strict=True):
            assert ours.tobytes() == theirs.tobytes()


def test_slopes_at_zero():
    text = "np.arcsinh(x) + special.expit(x) + np.logaddexp(x, 0) + np.sinc(x) + np.arctanh(x)"
    assert letrec.grad(compiled(text, "interpret")[1])(0.0) == pytest.approx(1 + 0.25 + 0.5 + 0 + 1)


def test_a_fraction_keeps_its_sign_and_its_slope_at_whole_numbers(target):
    x = np.array([-2.0, -0.0, 0.0, 2.0, -2.5, -math.inf, math.inf])
    assert repr(letrec.jit(lambda x: np.modf(x), target=target)(x)) == repr(np.modf(x))
    slopes = letrec.jit(letrec.grad(lambda x: np.modf(x)[0].sum()), target=target)(x[:5])
    assert slopes.tolist() == [1] * 5


def test_sorting_is_stable_at_every_length():
    function, native = compiled(
        "np.argsort(v, stable=True), np.sort(v), np.unique(v, True, True, True)"
    )
    random = np.random.default_rng(0)
    for length in [*range(20), 1000]:
        v = random.choice([np.nan, np.inf, -1, 0, 1, 2, 3], length)
        assert_same(native(v), function(v))


def test_values_on_the_edges_of_equal_bins_fall_as_in_numpy():
    def counts(values, bins, low, high):
        return np.histogram(values, bins, (low, high))[0]

    compiled = letrec.jit(counts)
    for bins, low, high in [(1, 0.0, 1.0), (49, 0.1, 0.7), (999, -1e-300, 0.0), (7, 1e9, 1e9 + 1)]:
        edges = np.linspace(low, high, bins + 1)
        values = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), np.nan]
        expected = counts(values, bins, low, high)
        np.testing.assert_array_equal(compiled(values, bins, low, high), expected)


def test_convolutions_on_both_sides_of_a_block():
    def modes(a, v):
        return np.convolve(a, v), np.convolve(a, v, "same"), np.correlate(a, v, "valid")

    native, rng = letrec.jit(modes), np.random.default_rng(0)
    for sizes in [(1, 1), (2, 9), (9, 2), (63, 63), (1024, 63), (1025, 64), (2100, 8)]:
        a, v = (rng.integers(-9, 9, size).astype(float) for size in sizes)
        assert_same(native(a, v), modes(a, v))


def test_searches_in_vectors_of_every_short_length():
    def searches(a, v):
        return np.searchsorted(a, v), np.searchsorted(a, v, "right"), np.isin(v, a)

    native, rng, big = letrec.jit(searches), np.random.default_rng(0), 2**63 - 1
    for pool in ([-1.0, 0, 1, 2, np.inf, np.nan], [-3, -1, 0, 4], [-big - 1, 0, big - 1, big]):
        for size in range(18):
            a, v = np.sort(rng.choice(pool, size)), np.array([*pool, 3])
            assert_same(native(a, v), searches(a, v))
    parts = [0.0, 1.0, np.nan]
    z = np.sort([complex(x, y) for x in parts for y in parts])
    for args in [(z, z), (np.array([2**53 + 1], np.uint64), np.array([2**53]))]:
        assert_same(native(*args)[:2], searches(*args)[:2])
